"""Callbacks work on what projects' unit tests make: only the attributes that Catalyst's read."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from tests.each_generation import dl_of

pytestmark = pytest.mark.usefixtures("folder", "restore_release")


@pytest.fixture(params=[SimpleNamespace, MagicMock])
def stand_in(request):
    return request.param


@pytest.fixture
def model():
    """One weight of 3."""
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 3)
    return layer


@pytest.fixture
def optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.5)


def fire(callback, runner, events):
    for event in events.split():
        getattr(callback, f"on_{event}")(runner)


def start_of(release):
    return "experiment_start" if release.startswith("22") else "stage_start"


def accessors(**fields):
    """19.x's callbacks reach components through these."""
    return {
        "get_key": lambda key, inner_key=None: fields[key],
        "set_key": lambda value, key, inner_key=None: None,
    }


def test_a_step_in_19(stand_in, model, optimizer):
    callback = dl_of("19.11.6").OptimizerCallback()
    state = stand_in(**accessors(optimizer=optimizer), model=model, need_backward=True)
    fire(callback, state, "stage_start epoch_start batch_start")
    state.loss = {"loss": 2 * model.weight.sum()}
    fire(callback, state, "batch_end epoch_end")
    assert model.weight.item() == 2


@pytest.mark.parametrize("release", ["20.06", "20.12"])
def test_a_step_in_20(stand_in, release, model, optimizer):
    runner = stand_in(
        get_attr=lambda key, inner_key=None: optimizer,
        batch_metrics={"loss": 2 * model.weight.sum()},
        epoch_metrics={},
        is_train_loader=True,
    )
    fire(dl_of(release).OptimizerCallback(), runner, "stage_start epoch_start batch_end epoch_end")
    assert model.weight.item() == 2


@pytest.mark.parametrize("release", ["21.12", "22.04"])
def test_a_step_through_an_engine(stand_in, release, model, optimizer):
    dl = dl_of(release)
    engine = stand_in(
        backward=lambda loss: loss.backward(),
        backward_loss=lambda loss, model, optimizer: loss.backward(),
        optimizer_step=lambda loss, model, optimizer: optimizer.step(),
        zero_grad=lambda loss, model, optimizer: model.zero_grad(),
    )
    metrics = {"loss": 2 * model.weight.sum()}
    runner = stand_in(
        model=model, optimizer=optimizer, engine=engine, batch_metrics=metrics, is_train_loader=True
    )
    if release == "22.04":
        dl.BackwardCallback("loss").on_batch_end(runner)
    fire(dl.OptimizerCallback("loss"), runner, f"{start_of(release)} batch_end")
    assert (model.weight.item(), metrics["lr"]) == (2, 0.5)


def scored(release, stand_in, loss):
    """The attributes that hold an epoch's validation loss."""
    if release.startswith("19"):
        return {"metrics": stand_in(valid_values={"loss": loss})}
    if release.startswith("20"):
        return {"valid_metrics": {"loss": loss}, "epoch_metrics": {}}
    return {"epoch_metrics": {"valid": {"loss": loss}, "_epoch_": {}}}


def watching(release):
    return {} if release < "21" else {"loader_key": "valid", "metric_key": "loss"}


@pytest.mark.parametrize(
    ("release", "fields", "flag"),
    [
        ("19.11.6", {"stage": "train", "stage_epoch": 0}, "early_stop"),
        ("20.07", {"stage_name": "train", "epoch": 1}, "need_early_stop"),
        ("20.12", {"stage": "train", "epoch": 1}, "need_early_stop"),
        ("21.12", {}, "need_early_stop"),
        ("22.04", {}, "need_early_stop"),
    ],
)
def test_early_stopping(stand_in, release, fields, flag):
    callback = dl_of(release).EarlyStoppingCallback(2, minimize=True, **watching(release))
    stops = []
    for loss in (3, 2, 2, 2):
        runner = stand_in(**fields, **scored(release, stand_in, loss), **{flag: False})
        callback.on_epoch_end(runner)
        stops.append(getattr(runner, flag))
    assert stops == [False, False, False, True]


@pytest.mark.parametrize("release", ["19.11.6", "20.12", "21.12", "22.04"])
@pytest.mark.parametrize("is_plateau", [False, True])
def test_a_scheduler(stand_in, release, is_plateau, optimizer):
    scheduler = StepLR(optimizer, 2, 0.5)
    if is_plateau:
        scheduler = ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    fields = {"scheduler": scheduler, "is_train_loader": True, "main_metric": "loss"}
    if release.startswith("19"):
        fields = {**accessors(scheduler=scheduler), "loader_name": "train"}
    runner = stand_in(**fields, **scored(release, stand_in, 1.0))
    events = f"{start_of(release)} loader_start batch_end epoch_end epoch_end"
    fire(dl_of(release).SchedulerCallback(**watching(release)), runner, events)
    assert optimizer.param_groups[0]["lr"] == 0.25


@pytest.mark.parametrize(
    ("release", "name", "fields"),
    [
        ("20.12", "ControlFlowCallback", {"stage": "train", "epoch": 1}),
        ("21.12", "ControlFlowCallback", {"stage_key": "train", "stage_epoch_step": 1}),
        ("22.04", "ControlFlowCallbackWrapper", {"epoch_step": 1}),
    ],
)
def test_control_flow(stand_in, release, name, fields):
    dl, heard = dl_of(release), []

    class Listener(dl.Callback):
        def on_batch_end(self, runner):
            heard.append(runner.loader_key)

        def on_epoch_end(self, runner):
            heard.append("end")

    wrapper = getattr(dl, name)(Listener(1), loaders="valid")
    for loader in ("train", "valid"):
        runner = stand_in(**fields, loader_key=loader)
        fire(wrapper, runner, f"{start_of(release)} epoch_start loader_start batch_end loader_end")
    wrapper.on_epoch_end(runner)
    assert heard == ["valid", "end"]


@pytest.mark.parametrize("release", ["20.12", "21.12", "22.04"])
def test_a_check_run(stand_in, release):
    runner = stand_in(loader_batch_step=3)
    fire(dl_of(release).CheckRunCallback(), runner, "loader_start batch_end")
    assert runner.need_early_stop is True


@pytest.mark.parametrize(
    ("release", "name"), [("20.12", "VerboseLogger"), ("22.04", "TqdmCallback")]
)
def test_a_progress_bar_leaves_the_metrics_alone(stand_in, release, name):
    runner = stand_in(batch_metrics={"loss": 1.0})
    getattr(dl_of(release), name)().on_batch_end(runner)
    assert runner.batch_metrics == {"loss": 1.0}


@pytest.mark.parametrize("release", ["21.12", "22.04"])
def test_a_sum_of_tensors(stand_in, release):
    runner = stand_in(batch_metrics={"a": torch.tensor(1.0), "b": torch.tensor(2.0)})
    dl_of(release).MetricAggregationCallback("loss", ["a", "b"], "sum").on_batch_end(runner)
    assert runner.batch_metrics["loss"] == 3


def components(model):
    return {"model": model, "criterion": None, "optimizer": None, "scheduler": None}


def saved(folder):
    return sorted(name for name in os.listdir(folder) if name.endswith(".pth"))


@pytest.mark.parametrize("release", ["19.11.6", "20.12"])
def test_checkpoints_in_a_logdir(stand_in, release, model):
    fields = {"stage": "train", "main_metric": "loss", "minimize_metric": True}
    fields |= {"checkpoint_data": {}, "logdir": Path("logs"), "resume": None, "resume_dir": None}
    callback, runner = dl_of(release).CheckpointCallback(), stand_in(**fields, **components(model))
    callback.on_stage_start(runner)
    for epoch, loss in (1, 2.0), (2, 1.0), (3, 3.0):
        scores, is_best = {"loss": loss}, epoch < 3
        if release == "19.11.6":
            runner.metrics = stand_in(epoch_values={}, valid_values=scores, is_best=is_best)
            runner.epoch_log = epoch
        else:
            vars(runner).update(epoch=epoch, global_epoch=epoch, is_best_valid=is_best)
            vars(runner).update(valid_metrics=scores, epoch_metrics={}, valid_loader="valid")
            vars(runner).update(loader_key="valid", loader_batch_step=1)
        callback.on_epoch_end(runner)
    callback.on_stage_end(runner)
    names = ("best", "last", "train.2")
    assert saved("logs/checkpoints") == [f"{a}{b}.pth" for a in names for b in ("", "_full")]


def test_checkpoints_through_an_engine_of_21(stand_in, model):
    os.mkdir("logs")
    engine = stand_in(pack_checkpoint=lambda **entries: {}, save_checkpoint=torch.save)
    fields = {"stage_key": "train", "run_key": "run", "loader_key": "valid", "_resume": None}
    runner = stand_in(**fields, **components(model), engine=engine, is_infer_stage=False)
    callback = dl_of("21.12").CheckpointCallback("logs", "valid", "loss", True, mode="model")
    callback.on_stage_start(runner)
    for epoch, loss in (1, 2.0), (2, 1.0), (3, 3.0):
        for scope in ("global", "stage", "loader"):
            for unit in ("epoch", "batch", "sample"):
                setattr(runner, f"{scope}_{unit}_step", epoch)
        runner.epoch_metrics = {"valid": {"loss": loss}}
        callback.on_epoch_end(runner)
    callback.on_stage_end(runner)
    assert saved("logs") == ["best.pth", "last.pth", "train.2.pth"]


def test_checkpoints_through_an_engine_of_22(stand_in, model):
    runner = stand_in(model=model, engine=stand_in(save=torch.save, unwrap_model=lambda own: own))
    callback = dl_of("22.04").CheckpointCallback("logs", "valid", "loss", True)
    callback.on_experiment_start(runner)
    for runner.epoch_step, loss in (1, 2.0), (2, 1.0), (3, 3.0):
        runner.epoch_metrics = {"valid": {"loss": loss}}
        callback.on_epoch_end(runner)
    callback.on_experiment_end(runner)
    assert saved("logs") == ["model.0002.pth", "model.best.pth", "model.last.pth"]


@pytest.mark.parametrize(
    ("release", "keyword"), [("19.11.6", "state"), ("20.12", "state"), ("20.12", "runner")]
)
def test_inherited_methods_take_the_state_by_keyword(stand_in, release, keyword):
    dl = dl_of(release)
    runner = stand_in(stage="train", **scored(release, stand_in, 2.0))
    stopping = dl.EarlyStoppingCallback(5)
    stopping.on_epoch_end(**{keyword: runner})
    dl.SchedulerCallback(mode="epoch").on_loader_start(**{keyword: runner})
    assert stopping.best_score == 2
