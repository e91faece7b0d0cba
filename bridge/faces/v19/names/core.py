"""Runners, experiments, the state, registries, and the callbacks that drive training."""

_FACE = "bridge.faces.v19"

NAMES = {
    f"{_FACE}.callback": "dl.core.Callback CallbackOrder LoggerCallback",
    f"{_FACE}.state": "RunnerState",
    f"{_FACE}.metric_manager": "MetricManager",
    f"{_FACE}.runner": "Runner",
    f"{_FACE}.supervised": "SupervisedRunner GanRunner",
    f"{_FACE}.experiment": "Experiment BaseExperiment SupervisedExperiment",
    f"{_FACE}.config_experiment": "ConfigExperiment",
    f"{_FACE}.command": "import_experiment_and_runner parse_config_args parse_args_uargs",
    f"{_FACE}.components": """
        process_components pack_checkpoint unpack_checkpoint save_checkpoint load_checkpoint
    """,
    f"{_FACE}.registry": """
        Registry CALLBACKS CRITERIONS GRAD_CLIPPERS MODELS MODULES OPTIMIZERS SCHEDULERS
        dl.registry.Callback contrib.registry.Criterion contrib.registry.Model
        contrib.registry.Module contrib.registry.Optimizer contrib.registry.Scheduler
    """,
    f"{_FACE}.callbacks.checkpoint": """
        BaseCheckpointCallback CheckpointCallback IterationCheckpointCallback
    """,
    f"{_FACE}.callbacks.criterion": """
        CriterionCallback CriterionAggregatorCallback MixupCallback _add_loss_to_state
    """,
    f"{_FACE}.callbacks.inference": "InferCallback",
    f"{_FACE}.callbacks.logging": """
        ConsoleLogger TensorboardLogger VerboseLogger RaiseExceptionCallback
        MetricsFormatter TxtMetricsFormatter JsonMetricsFormatter
    """,
    f"{_FACE}.callbacks.optimizer": "OptimizerCallback",
    f"{_FACE}.callbacks.phases": """
        Phase PhaseManager PhaseManagerCallback PhaseWrapperCallback PhaseBatchWrapperCallback
    """,
    f"{_FACE}.callbacks.scheduler": "SchedulerCallback LRUpdater LRFinder",
    f"{_FACE}.callbacks.stopping": "EarlyStoppingCallback",
    "bridge.config.expdir": "import_module",
    "bridge.config.files": "load_ordered_yaml",
    "bridge.config.merging": "merge_dicts",
    "bridge.config.parameters": "process_model_params",
    "bridge.config.records": """
        dump_environment get_environment_vars list_pip_packages dump_code dump_python_files
        dump_base_experiment_code
    """,
    "bridge.config.registry": "RegistryException=RegistryError",
    "bridge.runtime.events": "process_callbacks=sort_by_order",
    "bridge.utils.seeding": "set_global_seed",
    "bridge.utils.timing": "TimerManager=TimeManager",
}

LEFT_OUT = {
    "dl.scripts.run": "Use `python -m bridge fit CONFIG`, or `bridge.fit(CONFIG)`.",
}
