"""Description of what a stage shows to the user's callbacks, and of the events that they get."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description

StateStyle = Literal["metric_manager", "flat_metrics", "shared_batch"]
"""Metrics stand in `state.metrics`; in flat dicts, beside `input` and `output`; or in dicts by
loader, beside one `batch`."""


@dataclass(frozen=True, kw_only=True)
class StateLayout(Description):
    style: StateStyle
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The attributes that hold for the whole stage, such as `logdir` and the project's own."""
    state_is_runner: bool = True
    postprocesses_model: bool = False
    """`get_model` ends in the experiment's `_postprocess_model_for_stage`."""

    # Events
    stage_events: tuple[str, str] = ("on_stage_start", "on_stage_end")
    run_end_event: str | None = None
    """What the last stage's callbacks get after its end."""
    runner_hears_events: bool = False
    """The runner's own `on_*` come first at a start, and last at an end."""
    loggers: tuple[Any, ...] = field(default=(), compare=False)
    """Callbacks apart from the others, which also come first at a start, and last at an end."""

    # The way of a batch
    move_method: str | None = None
    """The runner's method that names a batch's values and moves them to the device."""
    batch_method: str
    """The runner's method that runs the model."""
    batch_is_moved_late: bool = False
    """The batch reaches the state only after its start event."""
    follows_new_batch: bool = False
    """The model gets a batch that a callback has put in the place of the loader's."""
    passes_dict_on: bool = False
    """A supervised runner leaves an output that is a dict as it is."""

    # Counters and means
    first_global_epoch: int = 0
    """The number of the stage's first epoch among all, had earlier stages run none."""
    first_batch_step: int = 1
    counts_real_samples: bool = True
    """Otherwise each batch counts as a full one."""
    means_published: Literal["before", "after", "twice"] | None = None
    """When a loader's means appear, beside its end event, if no callback averages them."""

    # What the base class of a loss callback does
    losses_have_keys: bool = False
    loss_keys_are_keywords: bool = False
    ignores_own_compute_loss: bool = False
