"""General helpers, type aliases and settings."""

NAMES = {
    "bridge.generations.common.swa": "get_averaged_weights_by_path_mask",
    "bridge.utils.aliases": """
        Directory File RunnerCriterion RunnerDevice RunnerModel RunnerOptimizer RunnerScheduler
        TorchCriterion TorchDataset TorchModel TorchOptimizer TorchSampler TorchScheduler
    """,
    "bridge.utils.arrays": "get_one_hot",
    "bridge.utils.comparison": "MetricHandler",
    "bridge.utils.devices": "any2device get_available_gpus get_device prepare_cudnn",
    "bridge.utils.dicts": "flatten_dict get_by_keys",
    "bridge.base.distributed": """
        all_gather ddp_reduce get_backend get_nn_from_ddp_module get_rank get_world_size
        mean_reduce sum_reduce
    """,
    "bridge.utils.export": """
        ModelForwardWrapper onnx_export quantize_model quantize_onnx_model trace_model
    """,
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.images": "has_image_extension imread imsave=imwrite imwrite mimread",
    "bridge.utils.initialization": "ACTIVATIONS get_optimal_inner_init outer_init",
    "bridge.utils.misc": """
        boolean_flag get_attr get_hash get_short_hash get_utcnow_time make_tuple
        maybe_recursive_call pairwise
    """,
    "bridge.utils.mixup": "mixup_batch",
    "bridge.utils.optimizers": """
        get_optimizer_momentum get_optimizer_momentum_list set_optimizer_momentum
    """,
    "bridge.utils.packing": """
        compress compress_if_needed decompress decompress_if_needed deserialize is_compressed
        pack pack_if_needed pickle_deserialize pickle_serialize=serialize serialize
        unpack unpack_if_needed
    """,
    "bridge.utils.parameters": "average_weights get_requires_grad set_requires_grad soft_update",
    "bridge.utils.plotting": "plot_confusion_matrix render_figure_to_array",
    "bridge.utils.pruning": "PRUNING_FN get_pruning_fn prune_model remove_reparametrization",
    "bridge.utils.report": "get_classification_report",
    "bridge.utils.settings": """
        DEFAULT_SETTINGS IS_CUDA_AVAILABLE NUM_CUDA_DEVICES SETTINGS Settings
    """,
    "bridge.utils.tensors": "get_network_output trim_tensors",
    "bridge.utils.thresholds": """
        METRIC_FN ThresholdMode get_baseline_thresholds get_best_multiclass_thresholds
        get_best_multilabel_thresholds get_binary_threshold get_binary_threshold_cv
        get_multiclass_thresholds get_multiclass_thresholds_greedy get_multilabel_thresholds
        get_multilabel_thresholds_cv get_multilabel_thresholds_greedy get_thresholds_greedy
    """,
    "bridge.utils.timing": "TimeManager",
}

LEFT_OUT = {
    "ConfigFileFinder MergedConfigParser": "`Settings.parse()` reads the same files.",
    "pyarrow_deserialize pyarrow_serialize": "pyarrow dropped this format; use `pickle`.",
    "contrib.scripts.collect_env": "Run `python -m torch.utils.collect_env`.",
    "contrib.scripts.project_embeddings": "Call `add_embedding` of torch's `SummaryWriter`.",
}
