"""What is recorded of a run, the same for both sides."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from bridge.errors import BridgeError

Weights = dict[str, torch.Tensor]

Origin = tuple[int, int]
"""A stage and an epoch, from 1."""

# Keys of a stage's plan
EPOCHS, BATCHES, STEP_LIMIT = "epochs", "batches per epoch", "max_steps"
VALIDATION_INTERVAL, VALIDATION_LIMIT = "val_check_interval", "limit_val_batches"
REMAINDER = "an epoch's last batches"

CLOCKED = re.compile(r"(^|[/_])(timers?|time|fps|elapsed|duration|seconds)($|[/_])")
"""Matches the name of a number that differs from run to run."""


@dataclass
class Step:
    """A training batch. It has rates and a norm only if an optimizer stepped in it."""

    loss: float | None = None
    rates: list[tuple[float, tuple[str, ...]]] = field(default_factory=list)
    """Each learning rate, with the names of the parameters that it moved."""

    gradient_norm: float | None = None
    backpropagated: float | None = None
    """The sum of the losses that a backward pass started from."""

    movement: float | None = None
    """In a rehearsal: how far the weights moved, as a share of their size."""


@dataclass
class Epoch:
    steps: list[Step] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    """As `{loader}/{metric}`."""

    kept: dict[str, int] = field(default_factory=dict)
    """In a rehearsal: each checkpoint on disk afterwards, with the epoch that it holds."""

    skipped_batches: int = 0


class RateChange(NamedTuple):
    epoch: int
    batch: int
    lowest: float
    highest: float


@dataclass(frozen=True)
class Rule:
    """A metric that stops a run, cuts its rate or ranks its checkpoints."""

    metric: str
    minimize: bool
    margin: float | None = None
    """The gain that counts as progress. A ranking has none."""

    is_relative: bool = False
    patience: int = 1
    """It acts after this many epochs without progress."""

    stops: bool = False


@dataclass
class StageTrace:
    """Weights have the names that they have in the LightningModule."""

    title: str = ""
    initial: Weights = field(default_factory=dict)
    final: Weights = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)
    plan: dict[str, float | str] = field(default_factory=dict)
    """Settings that a short run on one device would not show, by what the report calls them."""

    validation_sizes: list[str] = field(default_factory=list)
    """Of each loader that does not train."""

    is_hosted: bool = False
    is_manual: bool = False
    """Its steps need not return their loss."""

    has_several_models: bool = False
    has_cut_loaders: bool = False
    has_cut_epochs: bool = False
    has_ended: bool = False
    longest_period: int = 1
    """The epochs that it takes for every loader to have run."""

    rules: list[Rule] = field(default_factory=list)
    scores: set[str] = field(default_factory=set)
    """The metrics that a rehearsal can script."""

    # In a rehearsal
    starts_from: Origin | None = None
    """The stage and epoch whose weights it begins with."""

    skipped_rates: list[RateChange] = field(default_factory=list)
    schedules_batches: bool = False

    @property
    def trains(self) -> bool:
        return any(epoch.steps for epoch in self.epochs)

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for epoch in self.epochs for name in epoch.metrics))

    @property
    def trained_names(self) -> set[str]:
        """Those of the weights that an optimizer has moved."""
        lists = {names for epoch in self.epochs for step in epoch.steps for _, names in step.rates}
        return {name for names in lists for name in names}


@dataclass
class Afterwards:
    """What a script does between and after its trainings."""

    evaluations: list[StageTrace] = field(default_factory=list)
    predicted_with: set[Origin] = field(default_factory=set)
    saved: set[Origin] = field(default_factory=set)
    left_in_model: set[Origin] = field(default_factory=set)
    files: dict[str, Weights] = field(default_factory=dict)
    """The arrays in each file that it wrote itself."""

    calling_lines: set[int] = field(default_factory=set)
    """The script's lines from which a Trainer ran."""


@dataclass
class Trace:
    stages: list[StageTrace] = field(default_factory=list)
    """Of a script, only its trainings."""

    afterwards: Afterwards = field(default_factory=Afterwards)
    notes: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What bridge itself said during the run."""

    failure: BridgeError | None = None

    @property
    def was_cut(self) -> bool:
        return any(stage.has_cut_loaders or stage.has_cut_epochs for stage in self.stages)

    @property
    def whole_stages(self) -> list[StageTrace]:
        """Without the one in which the project failed."""
        is_broken = self.failure and self.stages and not self.stages[-1].has_ended
        return self.stages[:-1] if is_broken else self.stages


@dataclass(frozen=True)
class Extent:
    """How much of each stage a short run covers. None stands for a whole loader."""

    epochs: int
    batches: int | None
    """Of each training loader."""

    validation_batches: int | None
