"""Runners, engines, loggers, configs, and the callbacks that drive training."""

_FACE = "bridge.generations.v21"

NAMES = {
    f"{_FACE}.callback": """
        ICallback Callback CallbackNode CallbackOrder CallbackScope CallbackWrapper CallbackList
        ICriterionCallback IOptimizerCallback ISchedulerCallback ICheckpointCallback
    """,
    f"{_FACE}.core": "IRunner ITrial RunnerError RunnerException=RunnerError",
    "bridge.generations.runners.state": """
        BATCH_METRICS=Metrics LOADER_METRICS=Metrics EPOCH_METRICS=Metrics
    """,
    f"{_FACE}.runners.runner": "Runner",
    f"{_FACE}.runners.supervised": """
        ISupervisedRunner SupervisedRunner ISelfSupervisedRunner SelfSupervisedRunner
    """,
    f"{_FACE}.runners.config": "ConfigRunner SupervisedConfigRunner SelfSupervisedConfigRunner",
    f"{_FACE}.runners.hydra": "HydraRunner SupervisedHydraRunner",
    "bridge.generations.common.optimizers": "do_lr_linear_scaling get_model_parameters",
    "bridge.generations.common.loaders": "validate_loaders",
    f"{_FACE}.engines": """
        IEngine DeviceEngine DataParallelEngine DistributedDataParallelEngine
        AMPEngine DataParallelAMPEngine DistributedDataParallelAMPEngine
        APEXEngine DataParallelAPEXEngine DistributedDataParallelAPEXEngine
        DataParallelApexEngine=DataParallelAPEXEngine
        DistributedDataParallelApexEngine=DistributedDataParallelAPEXEngine
        DistributedDataParallelDeepSpeedEngine PipelineParallelFairScaleEngine
        SharedDataParallelFairScaleEngine SharedDataParallelFairScaleAMPEngine
        FullySharedDataParallelFairScaleEngine get_available_engine
    """,
    f"{_FACE}.loggers": """
        ILogger ConsoleLogger CSVLogger TensorboardLogger loggers.image_to_tensor
    """,
    f"{_FACE}.loaders": "get_loaders_from_params",
    f"{_FACE}.misc": "filter_callbacks_by_node",
    f"{_FACE}.registry": "REGISTRY registry.Registry",
    f"{_FACE}.early_registry": """
        tools.registry.Registry call_meta_factory partial_meta_factory default_meta_factory
        Factory MetaFactory=Factory LateAddCallbak=Factory
    """,
    f"{_FACE}.scripts": """
        parse_config_args parse_args_uargs get_config_runner dump_code dump_environment
    """,
    f"{_FACE}.callbacks.batch": "BatchTransformCallback MixupCallback MetricAggregationCallback",
    f"{_FACE}.callbacks.checkpoint": "CheckpointCallback",
    f"{_FACE}.callbacks.flow": """
        ControlFlowCallback PeriodicLoaderCallback BatchOverfitCallback CheckRunCallback
        LOADERS=Loaders FILTER_FN=Filter
    """,
    f"{_FACE}.callbacks.optimizer": "OptimizerCallback zero_grad",
    f"{_FACE}.callbacks.progress": "TqdmCallback TimerCallback ProfilerCallback callbacks.misc.EPS",
    f"{_FACE}.callbacks.scheduler": "SchedulerCallback ILRUpdater LRFinder",
    f"{_FACE}.callbacks.stopping": """
        EarlyStoppingCallback IEpochMetricHandlerCallback IBatchMetricHandlerCallback
    """,
    "bridge.generations.runners.checkpoints": "save_checkpoint",
    "bridge.generations.runners.misc": "sort_callbacks_by_order",
    "bridge.callbacks.wrapping": "callback_isinstance _get_original_callback=get_original_callback",
    "bridge.callbacks.packing": "pack_checkpoint unpack_checkpoint",
    "bridge.config.expdir": "import_module",
    "bridge.config.files": "load_config save_config _load_ordered_yaml=load_ordered_yaml",
    "bridge.config.merging": "merge_dicts",
    "bridge.config.parameters": "process_model_params",
    "bridge.config.build_errors": "RegistryException",
    "bridge.runtime.checkpoints.io": "load_checkpoint",
    "bridge.utils.seeding": "set_global_seed",
    "contextlib": "nullcontext",
}

UNTIL = {
    "21.03.2": {
        f"{_FACE}.callbacks.batch": """
            BatchTransformCallback=ModuleTransformCallback
            MetricAggregationCallback=PrefixAggregationCallback
        """,
    },
    "21.05": {f"{_FACE}.loaders": "get_loaders_from_params=get_loaders_from_function"},
}

LEFT_OUT = {
    "engines.xla": "TPUs are not supported; use DeviceEngine.",
    "OrderedLoader construct_mapping": "Use `catalyst.utils.load_config(path, ordered=True)`.",
}
