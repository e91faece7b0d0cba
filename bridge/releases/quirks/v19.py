"""How the releases from 19.06.3 to 20.02.4 differ. They all have 19.x's metric manager."""

from dataclasses import dataclass
from typing import Any, Literal

from bridge.releases.quirks import numerical


@dataclass(frozen=True)
class Quirks:
    # Seeds and counters

    reseeds: bool = numerical(False)
    """Each stage, loader and worker is seeded. Otherwise only the command line seeds, once."""

    seeds_epoch: bool = False
    """The loaders' seed is also set after an epoch's start event."""

    epoch_seed_offset: int = numerical(1)
    """Added to the seed and the runner's epoch counter when a loader starts."""

    epochs_skipped_between_stages: int = numerical(1)

    first_epoch_number: int = 0
    """What checkpoints, logs and curves call the first epoch."""

    resumes_inside_stage: bool = numerical(False)
    """A resumed stage runs only the epochs that the checkpoint had left."""

    resume_serves_once: bool = numerical(False)
    """A CheckpointCallback forgets its `resume` once it has loaded it."""

    no_epochs_means_endless: bool = False

    check_batches: int = 4
    """Batches per loader in a `check` run."""

    check_last_epoch: int = 3
    check_counter: Literal["epoch", "stage_epoch"] = "epoch"

    # The runner

    forward_method: Literal["predict_batch", "forward"] = numerical("predict_batch")
    """What the loop calls on a batch."""

    stage_method: Literal["_prepare_state", "_prepare_for_stage"] = "_prepare_state"

    run_batch_fires_events: bool = False

    events_have_moments: bool = False
    """`_run_event("batch", moment="end")` in place of `_run_event("batch_end")`."""

    has_exception_event: bool = False

    passes_dict_output_on: bool = True
    """`SupervisedRunner` does not put a model's dict under `output_key`."""

    predicts_without_gradients: bool = False

    moves_model_on_assignment: bool = False

    runner_holds_loaders: bool = False
    """`runner.loaders` is built after the callbacks, under its own seed, and can be swapped."""

    state_holds_loaders: bool = False

    state_kwargs_win: bool = numerical(False)
    """`state_kwargs` beat the other arguments of `train`."""

    copies_notebook_code: bool = False

    # Callbacks

    callbacks_are_lists: bool = True

    callbacks_sorted_by: Literal["nobody", "notebook", "runner"] = numerical("nobody")
    """`notebook` sorts those given to `train`, but neither its defaults nor a config's."""

    state_owns_loggers: bool = True
    """The loggers are no callbacks, and at an end they run after the averaging."""

    loggers_have_names: bool = False

    means_published: Literal["after", "twice", "before"] = "after"
    """When a loader's means are written, relative to the callbacks of its end event."""

    config_adds_training_callbacks: bool = numerical(False)

    defaults_need_torch_types: bool = numerical(False)
    """`train` adds no callback for a component that is not of PyTorch's base class."""

    averages_losses: bool = numerical(True)
    """Losses are named by `loss_key`, not by `prefix`, and the optimizer trains on their mean."""

    loss_keys_are_keywords: bool = False
    """Lists of keys call `criterion(**outputs, **inputs)` instead of passing two dicts."""

    ignores_own_compute_loss: bool = numerical(False)
    """`CriterionCallback` hides a subclass's `_compute_loss`, that of `MixupCallback` too."""

    decays_by_first_group: bool = numerical(True)
    """The first group's weight decay is applied to all groups, on top of their own."""

    accumulation_shortfall: int = numerical(1)
    """`accumulation_steps: N` steps after this many batches fewer than N."""

    batch_scheduler_steps_on_validation: bool = numerical(True)

    first_epoch_can_be_bad: bool = numerical(True)
    """Early stopping compares the first score with itself instead of counting it as progress."""

    maximising_tolerates_drop: bool = numerical(True)
    """When maximising, early stopping subtracts `min_delta` from the best instead of adding it."""

    # Files

    has_full_checkpoints: bool = False
    """The optimizer's state is in a `_full` twin, not in the checkpoint itself."""

    lists_every_epoch: bool = False
    """`_metrics.json` has the entries `epoch_0`, ..."""

    names_checkpoints_by: Literal["epoch", "stage_epoch"] = "epoch"

    log_file: str = "metrics.txt"

    small_number_format: str = ".4f"

    # Configs

    parameter_groups: Literal["trainable", "all", "by_bias", "per_tensor"] = numerical("trainable")

    layerwise_key: str = "layerwise_params"

    optimizer_hook_takes_parameters: bool = True
    """`_get_optimizer(model_params=...)` in place of `_get_optimizer(stage, model)`."""

    first_stage_reloads_optimizer: bool = True

    models_form_a_module: bool = False
    """`_key_value` models are an `nn.ModuleDict`."""

    reads_loaders_params: bool = numerical(False)
    reads_samplers_params: bool = numerical(False)
    reads_runner_params: bool = numerical(False)

    flag_defaults: tuple[tuple[str, Any], ...] = (
        ("seed", 42),
        ("verbose", False),
        ("check", False),
    )
    """Written into `args` like any flag, so they beat the config."""

    later_flags: tuple[str, ...] = ()
    """The flags that the release has beyond those of the oldest."""

    has_core_package: bool = False
    """The layout with `catalyst.core` and `contrib.nn`, whose registries know other libraries."""


REFERENCE = "19.11.1"

CHANGES: dict[str, dict[str, Any]] = {
    "19.06.3": {},
    "19.06.4": {"run_batch_fires_events": True},
    "19.06.5": {},
    "19.07": {},
    "19.07.1": {"small_number_format": "E"},
    "19.07.2": {},
    "19.07.3": {},
    "19.07.4": {"state_kwargs_win": True},
    "19.08": {
        "callbacks_are_lists": False,
        "passes_dict_output_on": False,
        "parameter_groups": "all",
    },
    "19.08.1": {"has_exception_event": True, "log_file": "log.txt"},
    "19.08.3": {"parameter_groups": "by_bias", "decays_by_first_group": False},
    "19.08.4": {"small_number_format": "1.3e"},
    "19.08.5": {"parameter_groups": "per_tensor", "layerwise_key": "_key_value"},
    "19.08.6": {"layerwise_key": "layerwise_params"},
    "19.08.7": {"has_full_checkpoints": True, "loggers_have_names": True},
    "19.08.8": {},
    "19.09": {"callbacks_sorted_by": "notebook"},
    "19.09.1": {},
    "19.09.2": {},
    "19.09.3": {},
    "19.09.4": {"forward_method": "forward", "averages_losses": False},
    "19.09.5": {},
    "19.10": {"reads_loaders_params": True},
    "19.10.1": {
        "reseeds": True,
        "stage_method": "_prepare_for_stage",
        "copies_notebook_code": True,
        "optimizer_hook_takes_parameters": False,
    },
    "19.10.2": {},
    "19.11": {
        "epochs_skipped_between_stages": 0,
        "first_epoch_number": 1,
        "events_have_moments": True,
        "callbacks_sorted_by": "runner",
        "state_owns_loggers": False,
        "means_published": "twice",  # the release wrote them after, and lost its `/epoch` curves
        "lists_every_epoch": True,
    },
    "19.11.1": {},
    "19.11.2": {"config_adds_training_callbacks": True},
    "19.11.3": {},
    "19.11.4": {"moves_model_on_assignment": True},
    "19.11.5": {},
    "19.11.6": {"means_published": "before"},
    "19.12": {
        "reads_runner_params": True,
        "flag_defaults": (("seed", 42),),
        "first_stage_reloads_optimizer": False,
    },
    "19.12.1": {},
    "19.12.2": {"reads_samplers_params": True},
    "19.12.3": {"loss_keys_are_keywords": True, "ignores_own_compute_loss": True},
    "20.01": {},
    "20.01.1": {},
    "20.01.3": {
        "has_core_package": True,
        "ignores_own_compute_loss": False,
        "runner_holds_loaders": True,
        "predicts_without_gradients": True,
        "no_epochs_means_endless": True,
        "models_form_a_module": True,
        "copies_notebook_code": False,
    },
    "20.02": {},
    "20.02.1": {
        "check_batches": 3,
        "check_last_epoch": 2,
        "check_counter": "stage_epoch",
        "names_checkpoints_by": "stage_epoch",
        "later_flags": ("apex",),
    },
    "20.02.2": {
        "seeds_epoch": True,
        "resumes_inside_stage": True,
        "maximising_tolerates_drop": False,
        "later_flags": ("apex", "autoresume", "distributed"),
    },
    "20.02.3": {
        "check_batches": 2,
        "check_last_epoch": 1,
        "resume_serves_once": True,
        "state_holds_loaders": True,
    },
    "20.02.4": {"defaults_need_torch_types": True},
}
