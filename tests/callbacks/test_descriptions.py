"""Each built-in callback says what it does, with its release's quirks worked in."""

import inspect
import re

import pytest
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from bridge import releases
from bridge.callbacks.base import BaseCallback
from bridge.descriptions import Watch, description_of
from bridge.descriptions.batches import Aggregation, BatchTransform, Loss, Mixing
from bridge.descriptions.decisions import BatchCheckpoints, Checkpoints, EarlyStop, Load, Observer
from bridge.descriptions.flow import (
    CheckRun,
    Conditional,
    EpochRule,
    InPhases,
    LoaderRule,
    Phases,
)
from bridge.descriptions.optimization import Clip, Optimization, SchedulerStep, SoftUpdate
from bridge.releases.names import Provided, table_of
from bridge.releases.serving import resolve
from tests.each_generation import dl_of, every_generation

pytestmark = pytest.mark.usefixtures("folder", "restore_release")

BY_NORM = {"func": "clip_grad_norm_", "max_norm": 2}
ALL_PARTS = ("model", "criterion", "optimizer", "scheduler", "counters")


def described(release, name, *args, **kwargs):
    return description_of(getattr(dl_of(release), name)(*args, **kwargs))


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("19.11.6", {"batches_per_step": 3, "decay": "decoupled", "clears": "model"}),
        ("20.12", {"batches_per_step": 4, "decay": "by_optimizer", "clears": "optimizer"}),
        ("20.11", {"batches_per_step": 4, "decay": "decoupled", "clears": "optimizer"}),
    ],
)
def test_an_optimizer_callback_that_clips_each_group(release, expected):
    clip = Clip(function=clip_grad_norm_, arguments={"max_norm": 2}, covers="each_group")
    found = described(release, "OptimizerCallback", accumulation_steps=4, grad_clip_params=BY_NORM)
    assert found == Optimization(loss="loss", clip=clip, **expected)


def test_the_first_optimizer_callback_averages_all_losses():
    assert described("19.06.3", "OptimizerCallback", prefix="total") == Optimization(
        averages_losses=True, logs_loss_as="total", decay="decoupled_by_first_group", clears="model"
    )


def test_later_releases_clip_the_model_after_each_backward_pass():
    given = {"grad_clip_fn": clip_grad_value_, "grad_clip_params": {"clip_value": 1}}
    by_value = {"function": clip_grad_value_, "arguments": {"clip_value": 1}}
    clip = Clip(**by_value, covers="model", each_backward=True)
    assert described("21.12", "OptimizerCallback", "own", accumulation_steps=2, **given) == (
        Optimization(loss="own", batches_per_step=2, clip=clip, clears="model")
    )
    assert described("22.04", "BackwardCallback", "own", **given) == Optimization(
        steps=False, loss="own", clip=clip
    )
    assert described("22.04", "OptimizerCallback", "own", **given) == Optimization(
        backpropagates=False, clip=Clip(**by_value, covers="optimizer"), clears="optimizer"
    )
    assert described("22.04", "OptimizerCallback", "own").clip is None


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("19.11.6", {"watch": Watch(metric="loss"), "steps_on_validation": True}),
        ("20.06", {"cycle_epochs_ahead": 1}),
        ("20.12", {}),
        ("22.04", {"cycle_position": "batches_done"}),
    ],
)
def test_a_scheduler_callback(release, expected):
    found = described(release, "SchedulerCallback", mode="batch")
    assert found == SchedulerStep(interval="batch", **expected)


@pytest.mark.parametrize(
    ("release", "minimize", "min_delta", "first_is_bad"),
    [("19.11.6", True, 0.1, True), ("19.11.6", False, -0.1, False), ("20.12", False, 0.1, False)],
)
def test_early_stopping(release, minimize, min_delta, first_is_bad):
    watch = Watch(metric="auc", minimize=minimize)
    assert described(release, "EarlyStoppingCallback", 3, "auc", minimize, 0.1) == EarlyStop(
        watch=watch, patience=3, min_delta=min_delta, first_is_bad=first_is_bad
    )


def test_checkpoints_and_what_they_load():
    assert described("19.11.6", "CheckpointCallback", 2, "a.pth", "old") == Checkpoints(
        watch=Watch(), keep=2, resume=Load(sources=dict.fromkeys(ALL_PARTS, "old/a.pth"))
    )
    loads = {"load_on_stage_start": "best_full", "load_on_stage_end": {"model": "best"}}
    assert described("20.12", "CheckpointCallback", **loads) == Checkpoints(
        watch=Watch(),
        keep=1,
        at_start=Load(sources=dict.fromkeys(ALL_PARTS, "best")),
        at_end=Load(sources={"model": "best"}),
    )
    ranked = "out", "valid", "accuracy01"
    watch = Watch(loader="valid", metric="accuracy01", minimize=False)
    assert described("21.12", "CheckpointCallback", *ranked, load_on_stage_end="last") == (
        Checkpoints(watch=watch, keep=1, folder="out", min_delta=1e-6)
    )
    assert described("22.04", "CheckpointCallback", "out", topk=3) == Checkpoints(
        watch=None, keep=3, folder="out", saves_best=False, saves_training_state=False
    )
    assert described("19.11.6", "IterationCheckpointCallback", 2, 50) == BatchCheckpoints(
        period=50, keep=2, restarts_each_stage=True
    )


def test_losses_and_their_sums():
    loss = Loss(name="ce", known_as="ce", output_key="logits", target_key="targets", multiplier=2)
    for release in ("19.11.6", "20.12"):
        assert described(release, "CriterionCallback", prefix="ce", multiplier=2) == loss
    weights = {"a": 1, "b": 3}
    assert described("19.11.6", "CriterionAggregatorCallback", "sum", weights, "mean") == (
        Aggregation(name="sum", terms=(("a", 0.25), ("b", 0.75)), among="losses")
    )
    assert described("22.04", "MetricAggregationCallback", "sum", ["a", "b"]) == Aggregation(
        name="sum", terms=(("a", 1), ("b", 1)), averages=True, scopes=("batch", "loader")
    )


@pytest.mark.parametrize(("release", "mixes_loss"), [("19.11.6", True), ("20.12", False)])
def test_mixup_says_whether_it_mixes_the_loss(release, mixes_loss):
    assert described(release, "MixupCallback", alpha=0.4) == Mixing(
        method="mixup",
        keys=("features",),
        alpha=0.4,
        on_train_only=True,
        partner="random",
        loss=Loss(name="loss", known_as="loss", output_key="logits", target_key="targets"),
        mixes_loss=mixes_loss,
    )


def test_a_transform_of_the_batch():
    arguments = torch.softmax, "on_batch_end", "logits", "scores", {"dim": 1}
    assert described("22.04", "BatchTransformCallback", *arguments) == BatchTransform(
        function=torch.softmax,
        arguments={"dim": 1},
        input_keys=("logits",),
        output_keys=("scores",),
        moment="batch_end",
    )


@pytest.mark.parametrize(("release", "moment"), [("21.12", "before_step"), ("22.04", "after_step")])
def test_a_soft_update_says_which_weights_it_follows(release, moment):
    found = described(release, "SoftUpdateCallaback", "slow", "fast", 0.1, "on_batch_end")
    assert found == SoftUpdate(target="slow", source="fast", tau=0.1, moment=moment)


@pytest.mark.parametrize("release", ["20.12", "21.12"])
def test_a_wrapper_says_what_it_wraps_and_when(release):
    inner = dl_of(release).CheckRunCallback(5, 6)
    found = described(release, "ControlFlowCallback", inner, 2, ignore_loaders={"valid": [4]})
    rules = EpochRule(period=2), LoaderRule(loaders={"valid": {4}}, is_negated=True)
    assert found == Conditional(callback=inner, inner=CheckRun(batches=5, epochs=6), rules=rules)
    assert found.callback is inner


def test_phases():
    logger = dl_of("19.11.6").ConsoleLogger()
    assert described("19.11.6", "PhaseBatchWrapperCallback", logger, None, ["critic"]) == InPhases(
        callback=logger,
        inner=Observer(role="logging"),
        phases=("critic",),
        is_negated=True,
        batches_only=True,
    )
    assert described("19.11.6", "PhaseManagerCallback", {"critic": 5}, valid_mode="all") == Phases(
        training=(("critic", 5),), validation=((None, None),)
    )


def test_a_subclass_without_the_built_in_settings_has_no_description():
    class Own(dl_of("19.11.6").EarlyStoppingCallback):
        def __init__(self): ...

    assert description_of(Own()) is None


# The first pattern that a class's name matches gives the kind of its description.
KINDS = {
    "Optimizer|Backward": "Optimization",
    "Scheduler": "SchedulerStep",
    "LRUpdater": "RateFormula",
    "LRFinder": "RateSweep",
    "EarlyStopping": "EarlyStop",
    "(Iteration|Period)Checkpoint": "BatchCheckpoints",
    "Checkpoint": "Checkpoints",
    "Aggregat": "Aggregation",
    "Criterion": "Loss",
    "GradientPenalty": "GradientPenalty",
    "Mixup|Cutmix": "Mixing",
    "Transform": "BatchTransform",
    "ControlFlow": "Conditional",
    "PhaseManager": "Phases",
    "Phase": "InPhases",
    "CallbackWrapper": "Wrapped",
    "CallbackList": "Group",
    "PeriodicLoader": "LoaderPeriods",
    "Overfit": "Overfit",
    "CheckRun": "CheckRun",
    "Optuna": "TrialReport",
    "Pruning": "WeightPruning",
    "SoftUpdate": "SoftUpdate",
    "Tracing|Onnx|Quantization": "Export",
    "MetricManager": "Averaging",
    "ValidationManager": "Validation",
    "InferCallback": "Predictions",
    "Logger|Infer|Draw|Exception|Timer|Tqdm|Profiler": "Observer",
}
ONLY_BASES = r"(I[A-Z]\w+|BaseCheckpoint|Logger|MasterOnly|)Callback"
METRICS = ("MultiKeyMetricCallback", "WassersteinDistanceCallback")
VALUES = {
    "patience": 1,
    "final_lr": 1,
    "amount": 0.5,
    "tau": 0.5,
    "order": 1,
    "minimize": True,
    "scope": "on_batch_end",
    "transform": nn.Sequential(nn.ReLU()),
    "pruning_fn": "l1_unstructured",
    "callbacks": [],
}
FURTHER = {
    "ControlFlow": {"epochs": 2},
    "PhaseManager": {"valid_mode": "all"},
    "Phase(Batch)?Wrapper": {"active_phases": ["critic"]},
    "InferMask": {"input_key": "image", "output_key": "logits"},
}


def served_callbacks(generation):
    """Each class that is no metric callback, with the first release that serves it."""
    table, found = table_of(generation), {}
    origins = {origin for module in table.modules for origin in table.names(module).values()}
    origins = [origin for origin in origins if re.search("Callb|Callab|Logger|LR", origin.name)]
    for release in (known for known in releases.RELEASES if known.generation == generation):
        releases.select(release)
        for origin in origins:
            entry = table.serve(origin, release)
            if isinstance(entry, Provided) and entry.area != "metrics":
                kind = resolve(release, origin)
                if isinstance(kind, type) and issubclass(kind, BaseCallback):
                    found.setdefault(kind, release)
    return found


def built(kind, dl):
    values = VALUES | {"base_callback": dl.Callback(1)}
    parameters = inspect.signature(kind).parameters
    arguments = {
        name: values.get(name, "loss")
        for name, parameter in parameters.items()
        if name == "logdir" or (parameter.default is parameter.empty and name != "kwargs")
    }
    for pattern, further in FURTHER.items():
        arguments |= further if re.search(pattern, kind.__name__) else {}
    return kind(**arguments)


@every_generation
def test_every_served_callback_has_a_description_of_its_own_kind(generation):
    found, expected = {}, {}
    for kind, release in served_callbacks(generation).items():
        name = kind.__name__
        if re.fullmatch(ONLY_BASES, name) or name in METRICS:
            continue
        found[name] = type(description_of(built(kind, dl_of(release.name)))).__name__
        expected[name] = next((KINDS[key] for key in KINDS if re.search(key, name)), "a new kind")
    assert found == expected
    assert len(found) >= 18
