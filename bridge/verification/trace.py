"""What is recorded of a run, the same for both sides."""

from dataclasses import dataclass, field

import torch

Weights = dict[str, torch.Tensor]


@dataclass
class Step:
    """A training batch. It has rates and a norm only if an optimizer stepped in it."""

    loss: float | None = None
    rates: list[tuple[float, tuple[str, ...]]] = field(default_factory=list)
    """Each learning rate, with the names of the parameters that it moved."""

    gradient_norm: float | None = None


@dataclass
class Epoch:
    steps: list[Step] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    """As `{loader}/{metric}`."""


@dataclass
class StageTrace:
    """Weights have the names that they have in the LightningModule."""

    title: str = ""
    initial: Weights = field(default_factory=dict)
    final: Weights = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)
    plan: dict[str, float | str] = field(default_factory=dict)
    """Settings that a short run on one device would not show, by what the report calls them."""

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
    """Of each loader."""
