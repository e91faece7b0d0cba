"""Runners, experiments, the state, registries, and the callbacks that drive training."""

_FACE = "bridge.generations.v20"
_KINDS = "Callback Criterion Experiment Model Module Optimizer Runner Sampler Scheduler Transform"
_REGISTRIES = [*_KINDS.upper().split(), "GRAD_CLIPPER"]
_HOMES = ("registry.registries", "contrib.registry", "core.registry")

NAMES = {
    f"{_FACE}.callback": """
        core.callback.Callback ICallback CallbackNode CallbackOrder CallbackScope
        CallbackType=CallbackScope CallbackWrapper WrapperCallback=CallbackWrapper
        get_original_callback check_callback_isinstance
    """,
    f"{_FACE}.registry": " ".join(
        [
            "Registry",
            *(f"{name}S {name}={name}S" for name in _REGISTRIES),
            *(f"{home}.{kind}" for home in _HOMES for kind in _KINDS.split()),
        ]
    ),
    f"{_FACE}.state": "_State=State IRunnerLegacy",
    f"{_FACE}.core": """
        IRunner _Runner=IRunner IStageBasedRunner StageBasedRunner=IStageBasedRunner
        _StageBasedRunner=IStageBasedRunner State=IRunner
    """,
    "bridge.generations.common.optimizers": "do_lr_linear_scaling get_model_parameters",
    "bridge.generations.common.loaders": "validate_loaders",
    f"{_FACE}.loop": "RunnerException",
    f"{_FACE}.runner": "dl.Runner runners.Runner _resolve_bool_fp16",
    f"{_FACE}.supervised": "SupervisedRunner MultiSupervisedRunner",
    f"{_FACE}.gan": """
        GanExperiment GanRunner GanState MultiPhaseRunner GradientPenaltyCallback
        WassersteinDistanceCallback
    """,
    f"{_FACE}.experiment": """
        IExperiment _Experiment=IExperiment StageBasedExperiment=IExperiment
        _StageBasedExperiment=IExperiment dl.core.Experiment=IExperiment
        dl.experiment.Experiment experiments.Experiment BaseExperiment=Experiment
        SupervisedExperiment AutoCallbackExperiment=SupervisedExperiment
    """,
    f"{_FACE}.config_experiment": "ConfigExperiment",
    f"{_FACE}.defaults": "add_default_callbacks experiments.process_callbacks",
    f"{_FACE}.command": """
        import_experiment_and_runner prepare_config_api_components parse_config_args
        parse_args_uargs
    """,
    f"{_FACE}.components": """
        process_components pack_checkpoint unpack_checkpoint save_checkpoint load_checkpoint
        filter_callbacks_by_node distributed_cmd_run
    """,
    f"{_FACE}.loaders": "get_loaders_from_params",
    f"{_FACE}.resuming": "ICheckpointCallback",
    f"{_FACE}.callbacks.checkpoint": "CheckpointCallback",
    f"{_FACE}.callbacks.saving": """
        BaseCheckpointCallback IterationCheckpointCallback _pack_runner=pack_runner
        _pack_state=pack_runner
    """,
    f"{_FACE}.callbacks.criterion": """
        CriterionCallback CriterionAggregatorCallback MetricAggregationCallback MixupCallback
        CutmixCallback
    """,
    f"{_FACE}.callbacks.flow": "BatchOverfitCallback ControlFlowCallback PeriodicLoaderCallback",
    f"{_FACE}.callbacks.inference": "InferCallback",
    f"{_FACE}.callbacks.logging": """
        ILoggerCallback ConsoleLogger CSVLogger TensorboardLogger VerboseLogger
        MetricsFormatter TxtMetricsFormatter JsonMetricsFormatter
    """,
    f"{_FACE}.callbacks.managers": """
        ExceptionCallback MetricManagerCallback TimerCallback ValidationManagerCallback
        callbacks.timer.EPS core.callbacks.timer.EPS
    """,
    f"{_FACE}.callbacks.optimizer": """
        IOptimizerCallback OptimizerCallback AMPOptimizerCallback WeightClampingOptimizerCallback
        zero_grad
    """,
    f"{_FACE}.callbacks.phases": """
        PhaseManager PhaseManagerCallback PhaseWrapperCallback PhaseBatchWrapperCallback
    """,
    f"{_FACE}.callbacks.scheduler": """
        ISchedulerCallback SchedulerCallback LRUpdater ILRUpdater=LRUpdater LRFinder
    """,
    f"{_FACE}.callbacks.stopping": "CheckRunCallback EarlyStoppingCallback",
    "bridge.generations.experiments.callbacks.phases": "Phase",
    "bridge.config.files": "_load_ordered_yaml=load_ordered_yaml load_config save_config",
    "bridge.config.merging": "merge_dicts",
    "bridge.config.parameters": "process_model_params",
    f"{_FACE}.functional": """
        load_optimizer_from_checkpoint FILTER_FN LOADERS
        Factory LateAddCallbak=LateAddCallback
    """,
    "bridge.generations.experiments.registry": "MetaFactory",
    "bridge.generations.experiments.metric_manager": "MetricManager",
    "bridge.utils.aliases": """
        StateCriterion=RunnerCriterion StateModel=RunnerModel StateOptimizer=RunnerOptimizer
        StateScheduler=RunnerScheduler
    """,
    "bridge.config.expdir": "import_module",
    "bridge.config.records": """
        dump_environment get_environment_vars list_pip_packages dump_code dump_python_files
        dump_base_experiment_code dump_experiment_code=dump_base_experiment_code
    """,
    "bridge.config.build_errors": "RegistryException",
    "bridge.runtime.events": """
        sort_callbacks_by_order=sort_by_order process_callbacks=sort_by_order
    """,
    "bridge.utils.seeding": "set_global_seed",
}

UNTIL = {
    "20.03.2": {f"{_FACE}.callback": "CallbackOrder=FirstCallbackOrder"},
    "20.05.1": {f"{_FACE}.state": "State"},
}

LEFT_OUT = {
    "rl2": "For reinforcement learning, use TorchRL or Stable-Baselines3.",
    "OrderedLoader construct_mapping": "Call `catalyst.utils.load_config(path, ordered=True)`.",
    "MultiKeyMetricCallback": "Use MetricCallback, with dicts as its keys.",
    "list_conda_packages": "Run `conda list --export`.",
}
