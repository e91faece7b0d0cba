"""What a Catalyst logger reports passes through the methods of a Lightning logger."""

import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest import mock

import pytest
from lightning.pytorch.loggers import Logger

from bridge.compat import v19, v20, v21, v22
from bridge.runtime.loggers.console import ConsoleLine
from bridge.runtime.loggers.tables import RunTable
from bridge.runtime.loggers.trackers.wandb import OwnStepWandbLogger
from tests.parts import training
from tests.trackers.stores import wandb_curves

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def fix_loss(monkeypatch):
    """Makes a Lightning logger replace the loss by 7, which must then show in the output."""

    def patch(kind):
        assert issubclass(kind, Logger)
        own = kind.log_metrics

        def log_metrics(self, metrics, step=None):
            own(self, {name: 7 if "loss" in name else it for name, it in metrics.items()}, step)

        monkeypatch.setattr(kind, "log_metrics", log_metrics)

    return patch


@pytest.mark.parametrize(
    ("compat", "start", "cell"),
    [
        (v19, "1/1 * Epoch 1 (valid): ", "loss=7.0000"),
        (v20, "1/1 * Epoch 1 (valid): ", "loss=7.0000"),
        (v21, "valid (1/1) ", "loss: 7.0"),
        (v22, "valid (1/1) ", "loss: 7.0"),
    ],
    ids=["19", "20", "21", "22"],
)
def test_the_console(fix_loss, capsys, compat, start, cell):
    fix_loss(ConsoleLine)
    compat.dl.SupervisedRunner().train(**training(), logdir="logs")
    (line,) = (it for it in capsys.readouterr().out.splitlines() if start in it)
    assert cell in line.partition(start)[2].split(" | ")


def test_the_tables_of_21(fix_loss):
    fix_loss(RunTable)
    v21.dl.SupervisedRunner().train(**training(), loggers={"csv": v21.dl.CSVLogger("here")})
    header, row = (it.split(",") for it in Path("here/valid.csv").read_text().splitlines())
    assert (header[:2], row[:2]) == (["step", "loss"], ["1", "7"])


def test_wandb(fix_loss, wandb):
    fix_loss(OwnStepWandbLogger)
    logger = v22.loggers.wandb.WandbLogger("digits", dir="here")
    v22.dl.SupervisedRunner().train(**training(), num_epochs=2, loggers={"w": logger})
    assert wandb_curves("here")["loss_epoch/valid"] == {1: 7, 2: 7}


@pytest.mark.parametrize(
    ("compat", "scope", "prefix"),
    [(v21, "experiment", "train/"), (v22, None, "")],
    ids=["21", "22"],
)
def test_comet_against_a_stand_in(monkeypatch, compat, scope, prefix):
    comet = mock.Mock(__spec__=ModuleSpec("comet_ml", None))
    monkeypatch.setitem(sys.modules, "comet_ml", comet)
    logger = compat.loggers.comet.CometLogger(comet_mode="offline")
    runner = compat.dl.SupervisedRunner()
    runner.train(**training(), loggers={"comet": logger}, hparams={"width": 8})

    experiment = comet.OfflineExperiment.return_value
    experiment.log_parameters.assert_any_call({"width": 8}, prefix=scope)
    calls = {it.kwargs["prefix"]: it for it in experiment.log_metrics.call_args_list}
    valid = calls[f"{prefix}valid_loader"]
    assert (valid.kwargs["step"], valid.kwargs["epoch"]) == (7, 1)
    assert valid.args[0]["loss"] == pytest.approx(float(runner.epoch_metrics["valid"]["loss"]))
