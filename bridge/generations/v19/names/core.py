"""Runners, experiments, the state, registries, and the callbacks that drive training."""

_FACE = "bridge.generations.v19"

NAMES = {
    f"{_FACE}.callback": """
        dl.core.Callback dl.callbacks.core.Callback core.callback.Callback CallbackOrder
        LoggerCallback MasterOnlyCallback
    """,
    f"{_FACE}.state": "RunnerState State=RunnerState _State=CoreState",
    "bridge.generations.experiments.metric_manager": "MetricManager",
    f"{_FACE}.runner": "Runner _Runner=Runner",
    f"{_FACE}.supervised": "SupervisedRunner",
    f"{_FACE}.gan": "GanRunner GanExperiment GanState MultiPhaseRunner",
    f"{_FACE}.experiment": "Experiment _Experiment=Experiment BaseExperiment SupervisedExperiment",
    f"{_FACE}.config_transforms": "ConfigExperiment=TransformingConfigExperiment",
    "bridge.generations.experiments.command": "import_experiment_and_runner",
    f"{_FACE}.command": "parse_config_args parse_args_uargs",
    f"{_FACE}.components": """
        process_components pack_checkpoint unpack_checkpoint save_checkpoint load_checkpoint
    """,
    "bridge.generations.experiments.registry": """
        Registry Factory LateAddCallbak=LateAddCallback MetaFactory
    """,
    f"{_FACE}.registry": """
        CALLBACKS CRITERIONS GRAD_CLIPPERS MODELS MODULES OPTIMIZERS SCHEDULERS
        dl.registry.Callback contrib.registry.Criterion contrib.registry.Model
        contrib.registry.Module contrib.registry.Optimizer contrib.registry.Scheduler
        SAMPLERS TRANSFORMS contrib.registry.Sampler contrib.registry.Transform
        core.registry.Callback
    """,
    f"{_FACE}.callbacks.checkpoint": "BaseCheckpointCallback CheckpointCallback",
    f"{_FACE}.callbacks.iterations": "IterationCheckpointCallback=PeriodCheckpointCallback",
    f"{_FACE}.callbacks.criterion": """
        CriterionCallback CriterionAggregatorCallback CriterionOutputOnlyCallback
        _add_loss_to_state LossCallback=KeyedCriterionCallback
    """,
    f"{_FACE}.callbacks.mixing": "MixupCallback=KeysFirstMixupCallback CutmixCallback",
    f"{_FACE}.callbacks.gan": """
        GradientPenaltyCallback MultiKeyMetricCallback WassersteinDistanceCallback
        WeightClampingOptimizerCallback
    """,
    f"{_FACE}.callbacks.inference": "InferCallback",
    f"{_FACE}.callbacks.logging": """
        ConsoleLogger TensorboardLogger VerboseLogger RaiseExceptionCallback
        MetricsFormatter TxtMetricsFormatter JsonMetricsFormatter
        RaiseExceptionLogger=RaiseExceptionCallback
    """,
    f"{_FACE}.callbacks.optimizer": "OptimizerCallback",
    f"{_FACE}.callbacks.phases": """
        PhaseManager PhaseManagerCallback PhaseWrapperCallback PhaseBatchWrapperCallback
    """,
    "bridge.generations.experiments.callbacks.phases": "Phase",
    f"{_FACE}.callbacks.scheduler": "SchedulerCallback LRUpdater LRFinder",
    f"{_FACE}.callbacks.stopping": "EarlyStoppingCallback",
    "bridge.generations.common.optimizers": "get_model_params=split_off_biases",
    "bridge.config.expdir": "import_module",
    "bridge.config.files": "load_ordered_yaml",
    "bridge.config.merging": "merge_dicts",
    "bridge.config.parameters": "process_model_params",
    "bridge.config.records": """
        dump_environment get_environment_vars list_pip_packages dump_code dump_python_files
        dump_base_experiment_code dump_config=dump_environment
    """,
    "bridge.config.build_errors": "RegistryException",
    "bridge.runtime.events": "process_callbacks=sort_by_order process_callback=sort_by_order",
    "bridge.utils.seeding": "set_global_seed",
    "bridge.utils.timing": "TimerManager=TimeManager",
}

UNTIL = {
    "19.07.4": {
        f"{_FACE}.callbacks.early_checkpoints": """
            CheckpointCallback=HookedCheckpointCallback
            IterationCheckpointCallback=HookedIterationCheckpointCallback
        """,
    },
    "19.08.4": {"bridge.generations.common.optimizers": "process_model_params=split_off_biases"},
    "19.08.6": {
        f"{_FACE}.callbacks.early_checkpoints": "CheckpointCallback=KeepThreeCheckpointCallback",
        f"{_FACE}.components": "save_checkpoint=save_checkpoint_into",
    },
    "19.09.3": {
        f"{_FACE}.early_supervised": "SupervisedRunner=PredictingRunner",
        f"{_FACE}.callbacks.criterion": "CriterionCallback=KeyedCriterionCallback",
        f"{_FACE}.callbacks.optimizer": "OptimizerCallback=AveragingOptimizerCallback",
    },
    "19.09.4": {f"{_FACE}.early_supervised": "SupervisedRunner=SupervisedRunnerWithoutResume"},
    "20.01.1": {
        f"{_FACE}.early_gan": "GanRunner=NoiseDrawingGanRunner",
        f"{_FACE}.config_experiment": "ConfigExperiment",
        f"{_FACE}.callbacks.iterations": "IterationCheckpointCallback",
    },
    "20.02": {f"{_FACE}.callbacks.mixing": "MixupCallback"},
}

LEFT_OUT = {
    "TelegramLogger": "Send the message from a callback of your own, in `on_loader_end`.",
    "AlchemyRunner SupervisedAlchemyRunner NeptuneRunner SupervisedNeptuneRunner": (
        "The service has closed. Use `SupervisedRunner`, with `--trainer.logger` for another."
    ),
    "dl.scripts.utils.prepare_modules": "Use `import_experiment_and_runner`.",
    "get_val_from_metric process_epoch_metrics to_batch_metrics": "Read `state.metrics`.",
    "list_conda_packages": "Run `conda list --export`.",
    "rl2": "For reinforcement learning, use TorchRL or Stable-Baselines3.",
    "dl.fp16": "Use `torch.autocast`.",
}
