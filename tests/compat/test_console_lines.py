"""The lines that scripts parse, as the real releases print them."""

import re

import pytest

from tests.each_generation import dl_of, served
from tests.parts import training, worsening_loaders

pytestmark = pytest.mark.usefixtures("folder", "restore_release")

RANKED = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
FILES = "logs/checkpoints"


@pytest.fixture
def printed(capsys):
    """Trains for two epochs, of which the first is the best. A score is shown as `#`."""

    def train(release, *callbacks, **options):
        options = {
            "logdir": "logs",
            "num_epochs": 2,
            **options,
            **(RANKED if release > "21" else {}),
        }
        arguments = training(loaders=worsening_loaders())
        dl_of(release).SupervisedRunner().train(**arguments, callbacks=list(callbacks), **options)
        return re.sub(r"\t\d\.\d{4}\n", "\t#\n", capsys.readouterr().out)

    return train


@pytest.mark.parametrize("release", ["19.11.1", "20.04.2", "20.12", "21.12", "22.04"])
def test_the_files_that_are_kept(printed, release):
    top = f"Top best models:\n{FILES}/train.1.pth\t#\n"
    assert (f"Top models:\n{FILES}/model.0001.pth\t#\n" if release > "22" else top) in printed(
        release
    )


@pytest.mark.parametrize(
    ("release", "start", "end"),
    [
        ("19.11.1", "=> loading", "loaded checkpoint {} (epoch 1)"),
        ("20.02.4", "=> loading", "loaded checkpoint {} (epoch 1, stage_epoch 1, stage train)"),
        ("20.04.1", "=> loading", "loaded checkpoint {} (global epoch 1, epoch 1, stage train)"),
        (
            "20.12",
            "=> Loading",
            "loaded state checkpoint {} (global epoch 1, epoch 1, stage train)",
        ),
        ("21.12", "=> Loading", "full checkpoint {} loaded (global epoch 1, stage train, epoch 1)"),
    ],
)
def test_resuming(printed, release, start, end):
    printed(release)
    path = f"{FILES}/best_full.pth"
    text = printed(release, resume=path, logdir="again")
    assert f"{start} checkpoint {path}\n{end.format(path)}\n" in text


@pytest.mark.parametrize("release", ["20.12", "21.12"])
def test_loading_single_parts(printed, release):
    watched = {"logdir": FILES, "loader_key": "valid", "metric_key": "loss", "minimize": True}
    saver = dl_of(release).CheckpointCallback(
        **watched if release > "21" else {},
        load_on_stage_end={"optimizer": "best", "model": "best"},
    )
    lines = f"=> Loading model, optimizer from {FILES}/best_full.pth\n   loaded: model, optimizer\n"
    assert lines in printed(release, saver)


@pytest.mark.parametrize(("release", "epoch"), [("19.11.1", 1), ("20.12", 3)])
def test_an_early_stop(printed, release, epoch):
    stopping = served(
        release,
        "dl.callbacks.EarlyStoppingCallback" if release < "20" else "dl.EarlyStoppingCallback",
    )
    assert f"Early stop at {epoch} epoch\n" in printed(release, stopping(2), num_epochs=4)


@pytest.mark.parametrize("release", ["20.12"])
def test_saving_by_iteration(printed, release):
    dl = dl_of(release)
    text = printed(release, dl.CheckpointCallback(), dl.IterationCheckpointCallback(period=12))
    assert f"Saved checkpoint at {FILES}/train.epoch.2.iter.12.pth\n" in text
    assert f"Loading best_full model from {FILES}/best_full.pth\n" in text
