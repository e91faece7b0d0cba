"""What is recorded of a run, the same for both sides."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch

Weights = dict[str, torch.Tensor]


@dataclass
class Step:
    """A training batch. It has rates and a norm only if an optimizer stepped in it."""

    loss: float | None = None
    rates: list[tuple[float, tuple[str, ...]]] = field(default_factory=list)
    """Each learning rate, with the names of the parameters that it moved."""

    gradient_norm: float | None = None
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

    rules: list[Rule] = field(default_factory=list)
    scores: set[str] = field(default_factory=set)
    """The metrics that a rehearsal can script."""

    # In a rehearsal
    starts_from: tuple[int, int] | None = None
    """The stage and epoch whose weights it begins with."""

    skipped_rates: list[RateChange] = field(default_factory=list)
    schedules_batches: bool = False

    @property
    def trains(self) -> bool:
        return any(epoch.steps for epoch in self.epochs)


@dataclass
class Trace:
    stages: list[StageTrace] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Extent:
    """How much of each stage a short run covers."""

    epochs: int
    batches: int
    """Of each training loader."""

    validation_batches: int
