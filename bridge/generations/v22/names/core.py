"""Runners, engines, loggers, configs, and the callbacks that drive training."""

_FACE = "bridge.generations.v22"

NAMES = {
    f"{_FACE}.callback": """
        CallbackOrder ICallback Callback CallbackWrapper IMetricCallback ICriterionCallback
        IBackwardCallback IOptimizerCallback ISchedulerCallback ICheckpointCallback
    """,
    f"{_FACE}.core": "IRunner IRunnerError",
    "bridge.generations.runners.state": """
        BATCH_METRICS=Metrics LOADER_METRICS=Metrics EPOCH_METRICS=Metrics
        EXPERIMENT_METRICS=Metrics
    """,
    f"{_FACE}.runner": "Runner",
    f"{_FACE}.supervised": "ISupervisedRunner SupervisedRunner",
    f"{_FACE}.engines": """
        Engine CPUEngine GPUEngine DataParallelEngine DistributedDataParallelEngine
        get_available_engine
    """,
    f"{_FACE}.loggers": "ILogger ConsoleLogger CSVLogger TensorboardLogger",
    f"{_FACE}.misc": """
        get_original_callback callback_isinstance sort_callbacks_by_order is_str_intersections
        get_loader_batch_size get_loader_num_samples check_callbacks
    """,
    f"{_FACE}.registry": "REGISTRY",
    f"{_FACE}.checkpoints": "save_checkpoint load_checkpoint",
    f"{_FACE}.callbacks.batch": "BatchTransformCallback MixupCallback MetricAggregationCallback",
    f"{_FACE}.callbacks.checkpoint": "CheckpointCallback Checkpoint",
    f"{_FACE}.callbacks.flow": """
        ControlFlowCallbackWrapper PeriodicLoaderCallback BatchOverfitCallback CheckRunCallback
    """,
    f"{_FACE}.callbacks.optimizer": "BackwardCallback OptimizerCallback",
    f"{_FACE}.callbacks.progress": "TqdmCallback TimerCallback ProfilerCallback",
    f"{_FACE}.callbacks.scheduler": "SchedulerCallback ILRUpdater LRFinder",
    f"{_FACE}.callbacks.stopping": "EarlyStoppingCallback IEpochMetricHandlerCallback",
    "bridge.callbacks.packing": "pack_checkpoint unpack_checkpoint",
    "bridge.config.files": "load_config save_config _load_ordered_yaml=load_ordered_yaml",
    "bridge.config.merging": "merge_dicts",
    "bridge.data.loaders": "ILoaderWrapper BatchLimitLoaderWrapper BatchPrefetchLoaderWrapper",
    "bridge.utils.seeding": "set_global_seed",
}

LEFT_OUT = {
    "OrderedLoader construct_mapping": "Use `catalyst.utils.load_config(path, ordered=True)`.",
    "DistributedXLAEngine": "TPUs are not supported; use GPUEngine or CPUEngine.",
}
