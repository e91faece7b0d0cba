"""Descriptions of the callbacks that change weights or rates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description, Watch


@dataclass(frozen=True, kw_only=True)
class Clip:
    """`function(parameters, **arguments)`, just before each step unless `each_backward`."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    covers: Literal["each_group", "optimizer", "model"]
    each_backward: bool = False


@dataclass(frozen=True, kw_only=True)
class Rates:
    """`lr` and `momentum`, each with `suffix`, join the metrics of `scopes`."""

    scopes: tuple[Literal["batch", "loader", "epoch"], ...]
    suffix: str = ""


@dataclass(frozen=True, kw_only=True)
class Optimization(Description):
    """A callback that makes a backward pass, a step, or both, in training batches.

    Gradients are summed over `batches_per_step`, not averaged, and the count runs across epochs.
    """

    backpropagates: bool = True
    steps: bool = True
    loss: str | None = None
    """The name of what is backpropagated. None for the only loss, or the mean of all."""
    averages_losses: bool = False
    logs_loss_as: str | None = None
    optimizer_key: str | None = None
    model_key: str | None = None
    batches_per_step: int = 1
    clip: Clip | None = None
    decay: Literal["by_optimizer", "decoupled", "decoupled_by_first_group"] = "by_optimizer"
    """Decoupled, the weights shrink by `lr * weight_decay` before each step."""
    clears: Literal["model", "optimizer"] | None = None
    """Whose gradients are cleared after a step."""
    weight_limit: float | None = None
    """The optimizer's parameters are clamped to this size after each step."""
    rates: Rates | None = field(default=None, compare=False)
    logs_norm_as: str | None = field(default=None, compare=False)
    """The batch metric that holds the gradients' norm before the clip."""


@dataclass(frozen=True, kw_only=True)
class SchedulerStep(Description):
    """Steps a scheduler after each epoch, or after each training batch."""

    scheduler_key: str | None = None
    interval: Literal["batch", "epoch"] | None = None
    """None leaves it to the scheduler: by batch for a `BatchScheduler`, else by epoch."""
    watch: Watch = field(default_factory=Watch)
    """What a plateau scheduler gets. It passes over epochs without validation."""
    steps_on_validation: bool = False
    """By batch, it also steps on the batches of loaders that do not train."""
    may_run_out: bool = False
    """Those steps use the schedule up unless the run stops early. It then keeps its final rate."""
    cycle_position: Literal["epochs_done", "batches_done"] = "epochs_done"
    """The epoch of its cycle that a one-cycle schedule goes on from as a training loader starts."""
    cycle_epochs_ahead: int = 0
    rate_suffix: str | None = field(default=None, compare=False)
    """With it, `lr` and `momentum` join the batch's or the epoch's metrics after each step."""


@dataclass(frozen=True, kw_only=True)
class RateFormula(Description):
    """Sets every group's rate and momentum as a training loader starts, and after each batch."""

    optimizer_key: str | None = None
    rate: Callable[[], float | None]
    momentum: Callable[[], float | None]


@dataclass(frozen=True, kw_only=True)
class RateSweep(Description):
    """Raises the rate to `final_lr`, then ends the run. Without `steps`, in one loader."""

    optimizer_key: str | None = None
    final_lr: float
    scale: Literal["log", "linear"]
    steps: int | None = None


@dataclass(frozen=True, kw_only=True)
class SoftUpdate(Description):
    """Moves one model a share `tau` of the way to another, in training."""

    target: str
    source: str
    tau: float
    moment: Literal["epoch_start", "batch_start", "before_step", "after_step", "epoch_end"]


@dataclass(frozen=True, kw_only=True)
class WeightPruning(Description):
    """Each pruning masks `amount` of what the earlier ones left. The last epoch has none."""

    function: Callable[..., Any]
    amount: float
    tensors: tuple[str, ...]
    layers: tuple[str, ...] | None
    after_epochs: bool
    after_stage: bool
    removes_masks: bool
    reinitializes: bool = False
