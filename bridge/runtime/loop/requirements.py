"""Trainer settings under which a runner would train differently, refused before the first step."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from torch import nn

from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime.fsdp.strategy import ShardStrategy


def refuse_deepspeed(strategy: Any) -> None:
    """Takes a name too, for which Lightning would first have DeepSpeed installed."""
    if isinstance(strategy, DeepSpeedStrategy) or str(strategy).startswith("deepspeed"):
        raise UnsupportedError(
            "DeepSpeed must own the backward pass and the step, which a runner makes itself",
            fix="pass --trainer.strategy fsdp to shard the model, or ddp",
        )


def refuse_unfit_trainer(trainer: Trainer) -> None:
    refuse_deepspeed(trainer.strategy)
    every_epoch = "a runner validates once in each epoch; PeriodicLoaderCallback skips epochs"
    is_known = isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy | ShardStrategy)
    is_sharded = isinstance(trainer.strategy, ShardStrategy)
    is_mixed = isinstance(trainer.precision_plugin, MixedPrecision)
    is_mixed_or_full = is_mixed or trainer.precision == "32-true"
    interval = trainer.val_check_interval
    problems = [
        (
            not is_known,
            f"{type(trainer.strategy).__name__} is not supported",
            'strategy="ddp", or --trainer.strategy fsdp to `bridge run` or `bridge fit`',
        ),
        (
            is_sharded and trainer.precision == "16-mixed",
            "a loss scaler cannot follow sharded gradients",
            'precision="bf16-mixed"',
        ),
        (
            is_sharded and _has(trainer, WeightAveraging),
            "WeightAveraging needs whole weights at every step",
            'strategy="ddp"',
        ),
        (not is_mixed_or_full, "weights and batches stay as they are", 'precision="bf16-mixed"'),
        (
            _has(trainer, StochasticWeightAveraging),
            "StochasticWeightAveraging needs the schedulers, which are the runner's",
            "WeightAveraging instead",
        ),
        (
            trainer.check_val_every_n_epoch not in (1, None),
            every_epoch,
            "check_val_every_n_epoch=1",
        ),
        (
            not isinstance(interval, int) and interval != 1.0,
            "validations are counted in whole training batches, not in shares or time",
            "val_check_interval=100, say",
        ),
        (
            vars(trainer)["overfit_batches"] != 0,
            "use the runner's `overfit` instead",
            "overfit_batches=0",
        ),
    ]
    found = [(reason, setting) for applies, reason, setting in problems if applies]
    if found:
        reasons, settings = zip(*found, strict=True)
        raise UnsupportedError(
            f"this Trainer cannot run a Catalyst runner: {'; '.join(dict.fromkeys(reasons))}",
            fix=f"pass {', '.join(settings)}",
        )


def check_weight_averaging(
    trainer: Trainer, given: nn.Module | None, built: nn.Module | None
) -> None:
    """Lightning copies the model before the runner starts."""
    if not _has(trainer, WeightAveraging):
        return
    before, after = (set(() if it is None else it.parameters()) for it in (given, built))
    if before != after:
        raise UnsupportedError(
            "WeightAveraging cannot copy a model that the runner builds as it starts",
            fix="build it first, and pass it to `bridge.wrap` as `model`",
        )
    notify("WeightAveraging validates averaged weights, but a runner's checkpoints hold raw ones")


def _has(trainer: Trainer, kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in vars(trainer)["callbacks"])
