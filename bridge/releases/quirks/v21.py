"""How the releases from 21.03 to 21.12 differ."""

from dataclasses import dataclass
from typing import Any

from bridge.releases.quirks import numerical


@dataclass(frozen=True)
class Quirks:
    # The loop

    lowest_seed_rank: int = numerical(-1)
    """What a process that runs alone adds to the seed as its rank."""

    moves_handled_batch: bool = False
    """What `handle_batch` leaves in `runner.batch` goes to the device too."""

    loader_metrics_become_tensors: bool = True
    """Rounding to 32 bits can make two epochs tie for the best."""

    loss_has_mean_key: bool = False

    batch_metrics_become_tensors: bool = True
    """Once the callbacks have seen them."""

    sample_count_follows_loader: bool = False
    """`loader_sample_len` respects `drop_last` and batch samplers; else it is the dataset's."""

    deinit_takes_runner: bool = False
    stage_end_drops_callbacks: bool = False
    exception_ends_experiment: bool = False

    # Checkpoints

    loads_best_on_end: bool = False
    """Catalyst's `load_best_on_end` acted. bridge's always does, and warns of the change."""

    first_stage_loads: bool = False
    """So did `load_on_stage_start` in the first stage. Else a missing `best` is no error there."""

    resume_attribute: str = "_bridge_resume"
    """Where a runner holds its `resume`. Before Catalyst had one, `_resume` was users' own."""

    # Configs

    keeps_model_across_stages: bool = numerical(False)

    models_as_module_dict: bool = numerical(True)
    """A `_key_value` model is an `nn.ModuleDict`, not a dict."""

    nested_targets: bool = False
    """A `_target_` inside another's arguments is built too, and a config holds its datasets."""

    scheduled_a_copy: bool = False
    """A config's scheduler got a copy of the optimizer. bridge gives it the real one, and warns."""

    used_up_loader_params: bool = True
    """Stages that share them by a YAML alias lost them after the first. bridge warns."""

    contrib_under_nn: bool = True
    """The registry takes its layers, losses, optimizers and schedulers from `contrib.nn`."""

    # Logs

    csv_in_subfolder: bool = False
    board_batch_counter: str = "global_batch_step"

    board_writes_at_loader_end: bool = False
    """Otherwise every loader's metrics are written as they stand at the epoch's end."""

    always_logs_batches: bool = True
    closes_logs_by_scope: bool = False
    logs_gradient_norm: bool = False

    per_class_metrics_always: bool = True
    """Without it they follow `CATALYST_COMPUTE_PER_CLASS_METRICS`."""


REFERENCE = "21.12"

CHANGES: dict[str, dict[str, Any]] = {
    "21.03": {},
    "21.03.1": {
        "loss_has_mean_key": True,
    },
    "21.03.2": {},
    "21.04": {
        "used_up_loader_params": False,
        "csv_in_subfolder": True,
        "board_batch_counter": "global_sample_step",
        "board_writes_at_loader_end": True,
    },
    "21.04.1": {},
    "21.04.2": {},
    "21.05": {},
    "21.06": {
        "moves_handled_batch": True,
        "batch_metrics_become_tensors": False,
        "deinit_takes_runner": True,
        "stage_end_drops_callbacks": True,
        "nested_targets": True,
        "scheduled_a_copy": True,
    },
    "21.07": {"closes_logs_by_scope": True},
    "21.08": {
        "loader_metrics_become_tensors": False,
        "sample_count_follows_loader": True,
        "scheduled_a_copy": False,
    },
    "21.09": {"stage_end_drops_callbacks": False, "exception_ends_experiment": True},
    "21.10": {"lowest_seed_rank": 0},
    "21.11": {
        "loads_best_on_end": True,
        "first_stage_loads": True,
        "resume_attribute": "_resume",
        "keeps_model_across_stages": True,
        "contrib_under_nn": False,
        "always_logs_batches": False,
        "per_class_metrics_always": False,
    },
    "21.12": {"models_as_module_dict": False, "logs_gradient_norm": True},
}
