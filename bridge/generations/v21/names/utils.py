"""General helpers, type aliases and settings."""

_PACKAGE = "bridge.generations.v21.utils"

NAMES = {
    f"{_PACKAGE}.settings": "Settings",
    "bridge.generations.common.swa": "get_averaged_weights_by_path_mask",
    "bridge.utils.aliases": """
        Directory File typing.Sampler=TorchSampler RunnerCriterion RunnerModel RunnerOptimizer
        RunnerScheduler typing.Criterion=TorchCriterion typing.Dataset=TorchDataset
        typing.Device=RunnerDevice typing.Model=TorchModel typing.Optimizer=TorchOptimizer
        typing.Scheduler=LRScheduler
    """,
    "bridge.utils.arrays": "get_one_hot",
    "bridge.utils.cluster": "ddp_sync_run get_distributed_params",
    "bridge.utils.comparison": "MetricHandler",
    "bridge.utils.dataframes": """
        DictDataset balance_classes create_dataframe create_dataset dataframe_to_list
        get_dataset_labeling map_dataframe separate_tags
    """,
    "bridge.utils.devices": "any2device get_available_gpus get_device prepare_cudnn",
    "bridge.utils.dicts": "flatten_dict get_by_keys",
    "bridge.base.distributed": """
        all_gather ddp_reduce get_backend get_nn_from_ddp_module get_rank get_world_size mean_reduce
        sum_reduce
    """,
    "bridge.utils.export": """
        ModelForwardWrapper onnx_export quantize_model quantize_onnx_model trace_model
    """,
    "bridge.utils.folds": """
        folds_to_list split_dataframe split_dataframe_on_column_folds=column_fold_split
        split_dataframe_on_folds=default_fold_split
        split_dataframe_on_stratified_folds=stratified_fold_split split_dataframe_train_test
        split_dataset_train_test
    """,
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.images": "has_image_extension imread imsave=imwrite imwrite mimread",
    "bridge.utils.initialization": """
        ACTIVATIONS get_optimal_inner_init outer_init reset_weights_if_possible
    """,
    "bridge.base.introspection": "get_fn_argsnames get_fn_default_params",
    "bridge.utils.misc": """
        boolean_flag get_attr get_hash get_short_hash get_utcnow_time make_tuple
        maybe_recursive_call pairwise args_are_not_none is_exception
    """,
    "bridge.utils.mixup": "mixup_batch",
    "bridge.utils.optimizers": """
        get_optimizer_momentum get_optimizer_momentum_list set_optimizer_momentum
    """,
    "bridge.utils.packing": """
        compress compress_if_needed decompress decompress_if_needed deserialize is_compressed pack
        pack_if_needed pickle_deserialize pickle_serialize=serialize serialize unpack
        unpack_if_needed
    """,
    "bridge.utils.parallel": "DumbPool get_pool parallel_imap tqdm_parallel_imap",
    "bridge.utils.parameters": """
        average_weights get_requires_grad set_requires_grad soft_update get_optimizable_params
    """,
    "bridge.utils.plotting": "plot_confusion_matrix render_figure_to_array",
    "bridge.utils.pruning": "PRUNING_FN get_pruning_fn prune_model remove_reparametrization",
    "bridge.utils.report": "get_classification_report",
    "bridge.utils.selectors": "get_dictkey_auto_fn",
    "bridge.utils.settings": "DEFAULT_SETTINGS IS_CUDA_AVAILABLE NUM_CUDA_DEVICES SETTINGS",
    "bridge.utils.tensors": "get_network_output trim_tensors detach_tensor",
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
}
