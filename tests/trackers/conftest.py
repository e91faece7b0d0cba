import os

import pytest

# Before either library is imported: nothing may leave the machine.
os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_SILENT="true",
    WANDB_CONSOLE="off",
    WANDB_DISABLE_GIT="true",
    WANDB_X_DISABLE_META="true",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_ALLOW_FILE_STORE="true",
    DO_NOT_TRACK="true",
)


@pytest.fixture(scope="session")
def wandb_service(tmp_path_factory):
    import wandb

    with pytest.MonkeyPatch.context() as patch:
        for kind in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
            patch.setenv(f"WANDB_{kind}", str(tmp_path_factory.mktemp("wandb")))
        yield wandb
        wandb.teardown()


@pytest.fixture
def wandb(wandb_service, folder):
    yield wandb_service
    wandb_service.finish()


@pytest.fixture
def mlflow(folder, monkeypatch):
    """MLflow on a store in the working folder."""
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", (folder / "store").as_uri())
    mlflow.set_tracking_uri((folder / "store").as_uri())
    yield mlflow
    while mlflow.active_run():
        mlflow.end_run()
