"""W&B in offline mode. Names and steps are those that the real releases wrote."""

import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from bridge import releases
from bridge.compat import v19, v20, v21, v22
from tests.parts import training
from tests.trackers.stores import wandb_curves, wandb_records

# The samples seen after each training batch of two epochs; 12 validate in between.
TRAIN_SAMPLES = [8, 16, 24, 32, 40, 60, 68, 76, 84, 92]


class AtEpochEnd(v22.dl.Callback):
    def __init__(self, act):
        super().__init__(v22.dl.CallbackOrder.External)
        self.on_epoch_end = act


def train_22(logger, *callbacks, **more):
    runner = v22.dl.SupervisedRunner()
    runner.train(**training(), num_epochs=2, loggers={"w": logger}, callbacks=callbacks, **more)
    return runner


def logger_22(**options):
    return v22.loggers.wandb.WandbLogger("digits", dir="here", **options)


def test_22_logs_by_the_epoch_with_its_name_and_hparams(wandb):
    logger = logger_22(name="first", tags=["small"])
    runner = train_22(logger, hparams={"width": 8})
    curves = wandb_curves("here")
    losses = {epoch: it["valid"]["loss"] for epoch, it in runner.experiment_metrics.items()}
    assert curves["loss_epoch/valid"] == losses
    assert curves["lr_epoch/train"] == {1: 0.2, 2: 0.2}
    assert "loss_batch/train" not in curves
    run = wandb_records("here", "run")[0]
    assert (run.project, run.display_name, list(run.tags)) == ("digits", "first", ["small"])
    config = {it.key: it.value_json for row in wandb_records("here", "config") for it in row.update}
    assert config["width"] == "8"
    assert wandb.run is None


def test_22_logs_batches_and_epochs_on_one_step(wandb):
    train_22(logger_22(log_batch_metrics=True))
    curves = wandb_curves("here")
    assert list(curves["loss_batch/train"]) == TRAIN_SAMPLES
    assert list(curves["loss_epoch/valid"]) == [52, 104]


def test_a_users_own_log_by_the_epoch_is_kept(wandb):
    train_22(logger_22(), AtEpochEnd(lambda it: wandb.log({"own": 7}, step=it.epoch_step)))
    assert wandb_curves("here")["own"] == {1: 7, 2: 7}


def test_no_epoch_is_lost_when_the_user_moves_the_step_ahead(wandb):
    logger = logger_22()
    wandb.log({"own": 7}, step=50)
    train_22(logger)
    assert wandb_curves("here")["lr_epoch/train"] == {50: 0.2, 51: 0.2}


def test_a_logger_that_is_used_again_starts_another_run(wandb):
    logger = logger_22()
    train_22(logger)
    train_22(logger)
    runs = list(Path("here/wandb").glob("offline-run-*"))
    assert [list(wandb_curves(run)["loss_epoch/train"]) for run in runs] == [[1, 2], [1, 2]]


def test_an_artifact_holds_what_was_given_and_an_image_names_its_loader(wandb):
    def log(runner):
        if runner.epoch_step == 1:
            Path("notes.txt").write_text("notes")
            runner.log_artifact(tag="table", artifact={"a": 1})
            runner.log_artifact(tag="ignored", path_to_artifact="notes.txt")
            runner.log_image(tag="map", image=np.zeros((2, 2, 3), np.uint8), scope="loader")

    train_22(logger_22(), AtEpochEnd(log))
    entries = [it for row in wandb_records("here", "artifact") for it in row.manifest.contents]
    stored = {it.path: Path(it.local_path).read_bytes() for it in entries}
    assert pickle.loads(stored["table"]) == {"a": 1}
    assert stored["notes.txt"] == b"notes"
    assert "map_epoch-0001_loader-valid.png.format" in wandb_curves("here")


def train_19(wandb, **monitoring):
    runner = v19.dl.SupervisedWandbRunner()
    runner.train(**training(), num_epochs=2, logdir="logs", monitoring_params=monitoring)
    files = Path(wandb.run.dir)
    wandb.finish()
    return runner, files


def test_19_logs_an_epoch_on_one_step_and_adds_the_logs_and_checkpoints(wandb):
    runner, files = train_19(wandb, project="digits")
    curves = wandb_curves("logs")
    assert curves["base/lr/train"] == curves["base/lr/valid"] == {1: 0.2, 2: 0.2}
    assert curves["loss/valid"][2] == runner.state.metrics.epoch_values["valid"]["loss"]
    assert sorted(it.name for it in files.glob("checkpoints/*")) == ["best.pth", "last.pth"]
    assert (files / "log.txt").read_text() == Path("logs/log.txt").read_text()
    assert not (files / "checkpoints/best.pth").is_symlink()


def test_19_tells_batches_from_epochs_and_honours_an_empty_glob(wandb):
    _, files = train_19(wandb, log_on_batch_end=True, checkpoints_glob=[])
    curves = wandb_curves("logs")
    assert list(curves["loss/valid_batch"]) == [6, 7, 13, 14]
    assert list(curves["loss/valid_epoch"]) == [7, 14]
    assert not (files / "checkpoints").exists()


def test_19_predicts_without_starting_a_run(wandb):
    parts = training()
    found = v19.dl.SupervisedWandbRunner().predict_loader(parts["model"], parts["loaders"]["valid"])
    assert found.shape == (12, 3)
    assert wandb.run is None


def test_a_closed_service_names_what_to_use():
    with pytest.raises(NotImplementedError, match="WandbLogger"):
        v22.loggers.neptune.NeptuneLogger()


@pytest.fixture
def release():
    """Selects a release for one test."""
    before = releases.installed()
    yield lambda name: releases.select(releases.find(name))
    releases.select(before)


def test_early_21_gives_each_batch_a_step_of_its_own(wandb, release):
    release("21.05")
    logger = v21.loggers.wandb.WandbLogger("digits", dir="here")
    v21.dl.SupervisedRunner().train(**training(), num_epochs=2, loggers={"w": logger})
    curves = wandb_curves("here")
    assert list(curves["loss_batch/train"]) == TRAIN_SAMPLES
    assert list(curves["loss_epoch/valid"]) == [52, 104]


def test_the_step_grows_when_a_loaded_checkpoint_turns_the_counter_back(wandb):
    logger = v21.loggers.wandb.WandbLogger("digits", dir="here")
    for loss, samples in enumerate([40, 80, 80, 40, 120]):
        logger.log_metrics({"loss": loss}, "loader", loader_key="train", global_sample_step=samples)
    logger.close_log("experiment")
    assert wandb_curves("here")["loss_epoch/train"] == {40: 0, 80: 1, 81: 2, 82: 3, 120: 4}


def train_20(**options):
    logger = v20.contrib.callbacks.wandb_logger.WandbLogger(project="digits", **options)
    v20.dl.SupervisedRunner().train(**training(), num_epochs=2, logdir="logs", callbacks=[logger])
    return wandb_curves("logs")


def test_20_logs_the_chosen_metrics_by_the_epoch(wandb):
    curves = train_20(metric_names=["loss"])
    assert {name: list(it) for name, it in curves.items()} == {
        "loss/train": [1, 2],
        "loss/valid": [1, 2],
    }
    assert wandb.run is None


def test_20_keeps_the_epochs_beside_the_batches(wandb):
    curves = train_20(log_on_batch_end=True)
    assert list(curves["loss/train_batch"]) == TRAIN_SAMPLES
    assert list(curves["loss/valid_epoch"]) == [52, 104]


def test_the_runner_of_20_03_logs_by_the_epoch(wandb, release):
    release("20.03.3")
    runner = import_module("bridge.compat.v20.contrib.dl.runner.wandb").SupervisedWandbRunner()
    monitoring = {"project": "digits", "checkpoints_glob": ["best.pth"]}
    runner.train(**training(), num_epochs=2, logdir="logs", monitoring_params=monitoring)
    assert [it.name for it in Path(wandb.run.dir).glob("checkpoints/*")] == ["best.pth"]
    wandb.finish()
    curve = wandb_curves("logs")["loss/valid"]
    assert list(curve) == [1, 2]
    assert curve[2] == runner.state.epoch_metrics["valid_loss"]
