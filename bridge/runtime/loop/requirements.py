"""Trainer settings under which a runner would train differently, refused before the first step."""

from collections.abc import Iterator
from typing import Any

from lightning.pytorch import Trainer, callbacks
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from torch import nn

from bridge.descriptions.decisions import BestWeights, Checkpoints
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.events import described
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.precision import RunnerMixedPrecision
from bridge.runtime.stage import Stage

NO_SANITY_CHECK = "a runner's callbacks would take a sanity check for a real validation"
_DEFAULT_SANITY_STEPS = 2

_REFUSED_CALLBACKS = {
    callbacks.LearningRateFinder: (
        "LearningRateFinder (`lr_find`) cannot undo what its trial does to a runner",
        "use Catalyst's LRFinder callback in a run of its own",
    ),
    callbacks.BatchSizeFinder: (
        "BatchSizeFinder (`scale_batch_size`) cannot rebuild a runner's loaders",
        "try each size with fast_dev_run=True",
    ),
    callbacks.GradientAccumulationScheduler: (
        "GradientAccumulationScheduler needs automatic optimisation",
        "pass accumulate_grad_batches",
    ),
    callbacks.StochasticWeightAveraging: (
        "StochasticWeightAveraging needs the schedulers, which are the runner's",
        "pass WeightAveraging instead",
    ),
}
_READ_THE_MODEL_EARLY = (
    callbacks.WeightAveraging,
    callbacks.BaseFinetuning,
    callbacks.ModelPruning,
)


def refuse_deepspeed(strategy: Any) -> None:
    """Takes a name too, for which Lightning would first have DeepSpeed installed."""
    if isinstance(strategy, DeepSpeedStrategy) or str(strategy).startswith("deepspeed"):
        raise UnsupportedError(
            "DeepSpeed must own the backward pass and the step, which a runner makes itself",
            fix="pass --trainer.strategy fsdp to shard the model, or ddp",
        )


def refuse_unfit_trainer(trainer: Trainer) -> None:
    refuse_deepspeed(trainer.strategy)
    problems = [*_of_hardware(trainer), *_of_loop(trainer), *_of_callbacks(trainer)]
    if problems:
        # A Tuner that fails leaves its callback behind, and the next fit would be refused too.
        kept = [
            callback
            for callback in internals.callbacks_of(trainer)
            if not internals.is_from_tuner(callback)
        ]
        internals.set_callbacks(trainer, kept)
        reasons, fixes = ("; ".join(dict.fromkeys(texts)) for texts in zip(*problems, strict=True))
        raise UnsupportedError(f"this Trainer cannot run a Catalyst runner: {reasons}", fix=fixes)


def _of_hardware(trainer: Trainer) -> Iterator[tuple[str, str]]:
    strategy, plugin = trainer.strategy, trainer.precision_plugin
    if not isinstance(strategy, SingleDeviceStrategy | DDPStrategy | ShardStrategy):
        fix = 'pass strategy="ddp", or --trainer.strategy fsdp to `bridge run` or `bridge fit`'
        yield f"{type(strategy).__name__} is not supported", fix
    if not (isinstance(plugin, MixedPrecision) or trainer.precision == "32-true"):
        reason = f"precision={trainer.precision} casts weights and batches, which stay as they are"
        yield reason, 'pass precision="bf16-mixed"'
    is_stock = type(plugin) in (MixedPrecision, RunnerMixedPrecision)
    if getattr(plugin, "scaler", None) is not None and not is_stock:
        reason = f"{type(plugin).__name__} would scale each loss a second time"
        yield reason, "pass your scaler to a plain MixedPrecision"
    if trainer.world_size > 1 and not internals.setting_of(trainer, "use_distributed_sampler"):
        reason = "a loader is shared out among the ranks, unless it is split by rank already"
        yield reason, "pass use_distributed_sampler=True"
    if isinstance(strategy, ShardStrategy):
        if trainer.precision == "16-mixed":
            yield "a loss scaler cannot follow sharded gradients", 'pass precision="bf16-mixed"'
        if _first_of(trainer, callbacks.WeightAveraging):
            yield "WeightAveraging needs whole weights at every step", 'pass strategy="ddp"'
        if trainer.accumulate_grad_batches > 1:
            reason = "accumulate_grad_batches cannot keep sharded gradients"
            yield reason, "set `accumulation_steps` on the OptimizerCallback"


def _of_loop(trainer: Trainer) -> Iterator[tuple[str, str]]:
    if not hasattr(trainer, "val_check_interval"):
        reason = "validating by the clock would make the result depend on the machine"
        yield reason, "pass val_check_interval=100, say"
    if internals.setting_of(trainer, "overfit_batches") != 0:
        yield "a runner has its own `overfit`", "pass overfit_batches=0"
    if trainer.num_sanity_val_steps not in (0, _DEFAULT_SANITY_STEPS):
        yield NO_SANITY_CHECK, "pass num_sanity_val_steps=0"
    if internals.setting_of(trainer, "reload_dataloaders_every_n_epochs"):
        reason = "a runner keeps its loaders, unless a callback swaps them as an epoch starts"
        yield reason, "pass reload_dataloaders_every_n_epochs=0"
    if internals.setting_of(trainer, "model_registry"):
        reason = "Lightning ignores model_registry unless litmodels is installed"
        yield reason, "pass the checkpoint callback of litmodels among the callbacks"


def _of_callbacks(trainer: Trainer) -> Iterator[tuple[str, str]]:
    return (problem for kind, problem in _REFUSED_CALLBACKS.items() if _first_of(trainer, kind))


def check_stage(trainer: Trainer, stage: Stage, max_steps: int) -> None:
    """For what shows only once a stage that trains has started."""
    may_stop_unvalidated = max_steps > 0 and trainer.check_val_every_n_epoch != 1
    if stage.is_one_of_several and (trainer.limit_val_batches == 0 or may_stop_unvalidated):
        raise UnsupportedError(
            f"the stage `{stage.title}` may end unvalidated, without a best epoch to hand on",
            fix="leave out limit_val_batches=0, or check_val_every_n_epoch beside max_steps",
        )
    listeners = stage.callbacks.values()
    loads_best = any(saving.at_end for _, saving in described(listeners, Checkpoints))
    averaging = _first_of(trainer, callbacks.WeightAveraging)
    if averaging and (loads_best or described(listeners, BestWeights)):
        raise UnsupportedError(
            f"`load_best_on_end` would undo {type(averaging).__name__}, by loading raw weights",
            fix="leave it out, and keep the best epoch with Lightning's ModelCheckpoint",
        )


def check_callbacks_have_model(
    trainer: Trainer, given: nn.Module | None, built: nn.Module | None
) -> None:
    """Some callbacks take the model's parameters before the runner starts."""
    if not (callback := _first_of(trainer, _READ_THE_MODEL_EARLY)):
        return
    before, after = (set(() if model is None else model.parameters()) for model in (given, built))
    if before != after:
        raise UnsupportedError(
            f"{type(callback).__name__} cannot reach a model that the runner builds as it starts",
            fix="build it first, and pass it to `bridge.wrap` as `model`",
        )
    if _first_of(trainer, callbacks.WeightAveraging):
        notify(
            "WeightAveraging validates averaged weights, but a runner's checkpoints hold raw ones"
        )


def _first_of(trainer: Trainer, kinds: type | tuple[type, ...]) -> Any:
    listed = internals.callbacks_of(trainer)
    return next((callback for callback in listed if isinstance(callback, kinds)), None)
