"""Descriptions of optimizers, schedulers, and of what a runner does in a stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description
from bridge.descriptions.state import StateLayout

GroupLayout = Literal["trainable", "all", "by_bias", "per_tensor"]
BatchKey = str | tuple[str, ...] | None


@dataclass(frozen=True, kw_only=True)
class ParameterGrouping(Description):
    """Which parameters an optimizer gets, and in which groups."""

    layout: GroupLayout = "per_tensor"
    """`trainable` and `all` are one group, without and with frozen parameters; `by_bias` is two."""

    models: tuple[str, ...] | None = None
    """Keys into a dict of models. None is the one model."""

    layerwise: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Options by a pattern for the start of a parameter's name; later ones win. `lr` is scaled."""

    decays_biases: bool = False
    """Otherwise a parameter whose name ends in `bias` has no weight decay."""

    weight_decay: float = 0.0
    """For `by_bias`, that of the other group."""

    is_explicit: bool = False
    """The config has `layerwise_params` or `no_bias_weight_decay`, so they outlast a reload."""


@dataclass(frozen=True, kw_only=True)
class OptimizerSetup(Description):
    """An optimizer of a config."""

    name: Any
    """What the registry knows it by, or its `_target_`."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those beside the parameters. `lr_linear_scaling` is worked into `lr`."""

    grouping: ParameterGrouping | None = None
    """None if the project's own code chose the parameters."""

    continues_from: Literal["best", "last"] | None = None
    """The checkpoint of the stage before whose state it loads.

    `arguments` are then written over every group, and an explicit grouping's options over those.
    """


@dataclass(frozen=True, kw_only=True)
class OneCycleSchedule(Description):
    """Three straight lines, each with both its ends, and the last value from then on."""

    phases: tuple[int, int, int]
    """The lengths of warm-up, annealing and decay, in epochs."""

    rates: tuple[float, ...]
    """The four values between which the phases run. Every parameter group gets the same."""

    momentums: tuple[float, ...]
    steps_per_epoch: int = 1
    """Above 1 once a scheduler callback has stretched it to batches."""


@dataclass(frozen=True, kw_only=True)
class Seeding(Description):
    """When the global generators are seeded. Each loader of an epoch starts from the same seed."""

    model: int | None
    """Before the model is built. None if the runner does not seed."""

    data: int | None
    """Before the loaders are built."""

    first_epoch: int | None
    """For the loaders of the stage's first epoch. Each later epoch adds 1."""

    seeds_epoch_start: bool = True
    """The epoch's seed is also set once before its first loader."""

    seeds_epoch_event: bool = True
    """That happens before the epoch's start event."""

    data_comes_last: bool = False
    """Nothing seeds between the building of the loaders and the stage's start event."""

    parts_follow_epochs: bool = False
    """`model` and `data` grow with the epochs of earlier stages too."""

    adds_rank: bool = False
    counts_across_stages: bool = True
    """The next stage's `first_epoch` follows on this stage's last."""

    skipped_between_stages: int = 0
    early_stop_repeats_seed: bool = False
    """After an early stop, the next stage starts on the seed of the last epoch again."""


@dataclass(frozen=True, kw_only=True)
class ForwardPass(Description):
    """How a batch reaches the model, and where its output goes."""

    input_key: BatchKey = "features"
    """One key is passed by position, several by name, and None passes the whole batch by name."""

    output_key: BatchKey = "logits"
    """Several name the items of the output, and None takes it as a mapping."""

    target_key: str = "targets"
    """A batch that is a pair becomes `input_key` and this."""

    passes_dict_on: bool = False
    """An output that is a dict stays as it is, whatever `output_key` says."""

    outputs_join_batch: bool = False
    """Callbacks read inputs and outputs from one mapping, in which an output replaces an input."""


@dataclass(frozen=True, kw_only=True)
class MainMetric(Description):
    """What the runner's default callbacks rank epochs by."""

    loader: str
    metric: str
    minimize: bool | None
    """None if the metric's name decides."""


@dataclass(frozen=True, kw_only=True)
class StagePlan(Description):
    """What the runner itself does in a stage, apart from its callbacks."""

    name: str
    num_epochs: float
    loaders: Mapping[str, bool]
    """In running order. True is training mode with gradients, False eval mode without."""

    seeding: Seeding
    forward: ForwardPass | None
    """None if the runner's own code handles the batch."""

    main_metric: MainMetric | None
    optimizers: Mapping[str | None, OptimizerSetup | None]
    """By key, or under None if there is one. A value is None if no config section built it."""

    state: StateLayout
    inherits: Literal["best", "last"] | None = None
    """The checkpoint of the stage before that the config's model is given as it is built."""
