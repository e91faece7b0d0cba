"""What a stage does, free of any generation's names."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.migration.plain.parts import Part


@dataclass(frozen=True)
class Keys:
    """How the model is fed, and what its outputs are called."""

    input: Any = "features"
    output: Any = "logits"
    target: str = "targets"


@dataclass(frozen=True)
class Loss:
    name: str
    criterion: str | None
    output: str
    target: str
    multiplier: float = 1.0


@dataclass(frozen=True)
class Total:
    """A weighted sum of losses."""

    name: str
    weights: dict[str, float]


@dataclass(frozen=True)
class Accuracy:
    name: str
    k: int
    output: str
    target: str
    full_marks: float


@dataclass(frozen=True)
class Score:
    """A class of the new project's `metrics.py`, with its settings."""

    name: str
    output: str
    target: str
    kind: str
    settings: dict[str, Any]
    logged_as: tuple[str, ...]
    """`class_NN` stands for each class, whose number is not known."""


@dataclass(frozen=True)
class Watch:
    """A loader's metric that something is decided by."""

    loader: str
    metric: str
    minimize: bool

    @property
    def monitor(self) -> dict[str, str]:
        return {
            "monitor": f"{self.loader}/{self.metric}",
            "mode": "min" if self.minimize else "max",
        }


@dataclass(frozen=True)
class Clip:
    algorithm: Literal["norm", "value"]
    value: float
    each_group: bool = False
    each_backward: bool = False


@dataclass
class Optimization:
    optimizer: Part
    loss: str = "loss"
    accumulation: int = 1
    clip: Clip | None = None
    decouples_decay: bool = False
    layout: Literal["whole", "trainable", "per_tensor"] = "whole"
    """How Catalyst grouped the parameters."""
    layerwise: dict[str, Any] = field(default_factory=dict)
    decays_biases: bool = True
    continues: bool = False
    """From the optimizer of the best epoch of the stage before."""

    @property
    def has_decay(self) -> bool:
        own = (options.get("weight_decay") for options in self.layerwise.values())
        return bool(self.optimizer.value_of("weight_decay", unknown=True)) or any(own)


@dataclass
class Schedule:
    scheduler: Part
    interval: str = "epoch"
    watch: Watch | None = None
    steps_on_validation: bool = False
    epochs_ahead: int | None = None
    """For Catalyst's one-cycle schedule, which is laid over the loader as each epoch starts."""


@dataclass(frozen=True)
class Stop:
    watch: Watch
    patience: int
    min_delta: float
    first_is_bad: bool = False
    ties_are_progress: bool = False


@dataclass
class Data:
    loaders: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments of each DataLoader, which may hold parts."""
    datasets: dict[str, Part] = field(default_factory=dict)
    source: type | None = None
    """The project's class whose `get_datasets` gives them instead."""
    source_args: dict[str, Any] = field(default_factory=dict)
    worker_seed: int | None = None
    builds_twice: bool = False
    # What a look at the datasets showed. The defaults suit any.
    was_seen: bool = False
    batch: Literal["pair", "dict"] | None = None
    no_labels: set[Any] = field(default_factory=set)
    """The keys, or the positions, at which a sample holds anything but one whole number."""
    may_hold_arguments: bool = True
    may_draw: bool = True


@dataclass(frozen=True)
class Seeds:
    """`first` seeds the model. Each loader starts from it plus `offset` plus the epochs done."""

    first: int | None
    offset: int | None = None
    own: int | None = None
    """Takes the place of `first` for the loaders."""
    data: Literal["fixed", "by_epoch"] | None = None
    counts_on: bool = False
    """Epochs are counted across stages."""
    skipped: int = 0
    stop_repeats_epoch: bool = False


@dataclass(eq=False)
class Recipe:
    name: str
    epochs: int
    keys: Keys
    network: Part
    data: Data
    seeds: Seeds
    weighs_batches: bool
    criteria: dict[str | None, Part] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    accuracies: list[Accuracy] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    optimization: Optimization | None = None
    schedule: Schedule | None = None
    stops: list[Stop] = field(default_factory=list)
    kept: dict[Watch, int] = field(default_factory=dict)
    """How many checkpoints each ranking keeps."""
    latest: int = 1
    """How many of the latest epochs are kept."""
    starts_from: Literal["best", "last"] | None = None
    adjusts_model: bool = False
    """The class that gives the datasets also freezes layers for the stage."""
    hardware: dict[str, Any] = field(default_factory=dict)
    callbacks: list[Part] = field(default_factory=list)
    """Those that are Lightning's already."""
    logdir: str | None = None
    writes_csv: bool = False

    @property
    def loss_names(self) -> list[str]:
        return [it.name for it in self.losses] + [it.name for it in self.totals]

    @property
    def metric_names(self) -> list[str]:
        scored = [name for it in self.scores for name in it.logged_as]
        return self.loss_names + [it.name for it in self.accuracies] + scored

    def logs(self, metric: str) -> bool:
        return not {metric, re.sub(r"/class_\d\d+$", "/class_NN", metric)}.isdisjoint(
            self.metric_names
        )

    def holds_no_labels(self, key: str) -> bool:
        found = self.data.no_labels
        return key in found or (key == self.keys.target and 1 in found)
