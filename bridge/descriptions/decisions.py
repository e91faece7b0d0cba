"""Descriptions of the callbacks that stop a run, or save and load its epochs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description, Watch


@dataclass(frozen=True, kw_only=True)
class EarlyStop(Description):
    """Ends the stage after `patience` validations in a row without progress."""

    watch: Watch
    patience: int
    min_delta: float
    """Progress is a gain of at least this much on the best. Below 0, a small loss is progress."""
    first_is_bad: bool = False


@dataclass(frozen=True, kw_only=True)
class TrialReport(Description):
    """Reports each validation to an Optuna trial, which may end the run."""

    watch: Watch
    trial: Any = field(default=None, compare=False)
    min_delta: float | None = None
    """With it, the best score by this margin is left in the trial's `best_score`."""


@dataclass(frozen=True, kw_only=True)
class Load:
    """Each part comes from `best`, `last` or a path. `counters` are those of epochs and batches.

    `epoch_number` alone shifts the seeds, and the stage runs all of its epochs.
    """

    sources: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Checkpoints(Description):
    """Saves each epoch, and keeps the `keep` best; without a `watch`, the latest."""

    watch: Watch | None
    keep: int
    folder: Any = None
    """None for the run's own."""
    min_delta: float | None = None
    """The gain by which an epoch replaces `best`. None for any gain."""
    saves_best: bool = True
    saves_last: bool = True
    saves_training_state: bool = True
    resume: Load | None = None
    """Its own setting, or in a started stage what it has loaded. It overrules `at_start`."""
    at_start: Load | None = None
    at_end: Load | None = None


@dataclass(frozen=True, kw_only=True)
class BatchCheckpoints(Description):
    """Saves after every `period` batches of any loader, and keeps the latest."""

    period: int
    keep: int
    restarts_each_stage: bool
    at_end: Load | None = None


@dataclass(frozen=True, kw_only=True)
class BestWeights(Description):
    """Ends the stage on its best epoch's weights, without writing them."""

    watch: Watch


@dataclass(frozen=True, kw_only=True)
class Resume(Description):
    """Loads what the run was told to resume from, and saves nothing."""


@dataclass(frozen=True, kw_only=True)
class Export(Description):
    """Writes the model for deployment."""

    format: Literal["torchscript", "onnx", "quantized"]
    path: str
    is_in_logdir: bool = False
    """`path` is below the run's log folder."""
    input_keys: tuple[str, ...] | None = None
    """Of the last batch. None if the method's parameters name them, and a CPU's copy is traced."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those that are not the default: `method`, and the format's own."""
    of_best: bool = False
    after_epochs: bool = False
    """Otherwise it is written once, as the stage ends."""
    at_end: Load | None = None
    """What it leaves in the model."""


@dataclass(frozen=True, kw_only=True)
class Observer(Description):
    """Has no effect on training."""

    role: Literal["logging", "progress", "timing", "profiling", "predictions", "errors"]


@dataclass(frozen=True, kw_only=True)
class Averaging(Observer):
    """Turns each batch's metrics into numbers, and publishes their means as the loader ends."""


@dataclass(frozen=True, kw_only=True)
class Validation(Observer):
    """Picks the validation loader's metrics as an epoch ends, and says if they are the best."""


@dataclass(frozen=True, kw_only=True)
class Predictions(Observer):
    """Gathers each loader's outputs, and saves them in `folder` as `{loader}.{key}.npy`."""

    folder: Any = None
