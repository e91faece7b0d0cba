"""How the releases from 20.03 to 20.12 differ."""

from dataclasses import dataclass
from typing import Any

from bridge.releases.quirks import numerical


@dataclass(frozen=True)
class Quirks:
    # The runner

    has_state: bool = True
    """Callbacks get a `State` of the stage, not the runner."""

    runner_hears_events: bool = False
    """The runner has `on_*` methods, and the steps of its loop take no arguments."""

    forward_handles_batch: bool = True
    """A runner implements `forward`, not `_handle_batch`."""

    counts_real_samples: bool = numerical(False)
    """`batch_size` is that of the batch at hand, and weighs the means of metrics."""

    apex_needs_flag: bool = numerical(False)
    """A config's `opt_level` counts only with --apex."""

    first_batch_step: int = 1
    counters_span_stages: bool = numerical(True)

    early_stop_advances_epoch: bool = numerical(False)
    """Shifts the seeds of the stages after one that stopped early."""

    loaders_come_first: bool = False
    refuses_empty_loaders: bool = False
    predict_loader_collects: bool = True
    predict_loader_resets_runner: bool = False

    # Experiments

    always_times_and_saves: bool = True
    config_steps_optimizer: bool = numerical(False)
    """A config that lists no OptimizerCallback gets one."""

    loader_sizes_carry_over: bool = numerical(True)
    datasets_see_loader_params: bool = True
    has_model_hooks: bool = True
    """`get_model` calls `_preprocess_model_for_stage` and `_postprocess_model_for_stage`."""

    callback_loads_best: bool = numerical(False)
    """The checkpoint callback, not `get_model`, carries weights from stage to stage."""

    processes_callbacks_by_index: bool = False
    """`_process_callbacks` is told which stage it is."""

    drops_resume: bool = False
    """The release started over under --resume, which a notice says."""

    builds_components_at_once: bool = True
    """The runner calls the experiment's `get_experiment_components`."""

    refuses_two_definitions: bool = False

    # Callbacks

    scheduler_follows_loggers: bool = True
    logs_optimizer_rates: bool = False
    """Before, only a scheduler logged rates, as `lr_<key>` instead of `lr/<key>`."""

    left_schedulers_idle: bool = True
    """The release stepped per epoch only after a training loader, which a notice says."""

    plateau_metric: str | None = numerical("loss")
    """What a plateau scheduler watches by default. None is the main metric."""

    one_cycle_epochs_ahead: int = numerical(1)
    logs_get_lr: bool = True
    """The logged rate is the scheduler's `get_lr()`, which may apply a step's decay twice."""

    accumulation_shortfall: int = numerical(1)
    """`accumulation_steps: N` steps after this many batches fewer than N."""

    step_takes_optimizer: bool = True
    """OptimizerCallback hands it to `_optimizer_step_fn`."""

    decouples_weight_decay: bool = numerical(True)
    first_epoch_can_be_bad: bool = numerical(True)
    skipped_validation_repeats_score: bool = numerical(True)
    check_reads_environment: bool = True
    """A `check` run takes its two batches and two epochs from `CHECK_*_STEPS`."""

    filter_fn_excludes: bool = numerical(True)
    """ControlFlowCallback switches its callback off, not on, where `filter_fn` holds."""

    iteration_saver_loads_best: bool = numerical(False)
    divides_batch_among_ranks: bool = False
    """A distributed config's batch size is that of all ranks, unless `per_gpu_scaling` is set."""

    sets_up_logger_apart: bool = False
    """ConsoleLogger has `_setup_logger` and `_clean_logger`, and `_get_logger` takes no logdir."""

    loading_line: str = "=> loading checkpoint"
    loaded_line: str = "loaded checkpoint"
    nests_model_weights: bool = True
    checkpoint_position_keys: tuple[str, str, str] = ("stage_name", "loader_name", "loader_step")


REFERENCE = "20.12"

CHANGES: dict[str, dict[str, Any]] = {
    "20.03": {},
    "20.03.1": {"loader_sizes_carry_over": False},
    "20.03.2": {},
    "20.03.3": {
        "scheduler_follows_loggers": False,
        "logs_optimizer_rates": True,
        "left_schedulers_idle": False,
        "plateau_metric": None,
    },
    "20.04": {
        "forward_handles_batch": False,
        "always_times_and_saves": False,
        "datasets_see_loader_params": False,
    },
    "20.04.1": {},
    "20.04.2": {
        "accumulation_shortfall": 0,
        "predict_loader_collects": False,
        "loaded_line": "loaded state checkpoint",
    },
    "20.05": {
        "config_steps_optimizer": True,
        "check_reads_environment": False,
        "iteration_saver_loads_best": True,
    },
    "20.05.1": {
        "counts_real_samples": True,
        "callback_loads_best": True,
        "loading_line": "=> Loading checkpoint",
    },
    "20.06": {"has_state": False, "counters_span_stages": False, "has_model_hooks": False},
    "20.07": {
        "counters_span_stages": True,
        "refuses_empty_loaders": True,
        "predict_loader_resets_runner": True,
        "drops_resume": True,
        "one_cycle_epochs_ahead": 0,
        "first_epoch_can_be_bad": False,
        "skipped_validation_repeats_score": False,
    },
    "20.08.1": {"filter_fn_excludes": False},
    "20.08.2": {},
    "20.09": {"processes_callbacks_by_index": True, "apex_needs_flag": True},
    "20.09.1": {"refuses_two_definitions": True, "sets_up_logger_apart": True},
    "20.10": {"loaders_come_first": True, "builds_components_at_once": False},
    "20.10.1": {},
    "20.11": {
        "runner_hears_events": True,
        "first_batch_step": 0,
        "early_stop_advances_epoch": True,
        "checkpoint_position_keys": ("stage", "loader_key", "loader_batch_step"),
    },
    "20.12": {
        "decouples_weight_decay": False,
        "step_takes_optimizer": False,
        "logs_get_lr": False,
        "nests_model_weights": False,
        "divides_batch_among_ranks": True,
    },
}
