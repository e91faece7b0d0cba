"""General helpers and type aliases."""

_PACKAGE = "bridge.generations.v19.utils"
_FAMILY = "bridge.generations.experiments"
_IMAGES = "bridge.generations.v19.images"

NAMES = {
    f"{_PACKAGE}.dataframes": "prepare_dataset_labeling",
    f"{_FAMILY}.devices": "any2device assert_fp16_available get_distributed_params",
    f"{_PACKAGE}.factory": "UtilsFactory get_activation_by_name",
    f"{_PACKAGE}.first": "get_dictkey_auto_fn make_hash_sha256",
    _IMAGES: "binary_mask_to_overlay_image",
    f"{_FAMILY}.renamed": "get_short_hash",
    f"{_FAMILY}.tracing": "trace_model=trace_with_runner",
    "bridge.utils.activations": "get_activation_fn",
    "bridge.utils.aliases": """
        _Criterion=TorchCriterion _Model=TorchModel _Optimizer=TorchOptimizer _Scheduler=LRScheduler
        utils.Criterion=TorchCriterion utils.Dataset=TorchDataset utils.Device=RunnerDevice
        utils.Model=TorchModel utils.Optimizer=TorchOptimizer utils.Scheduler=LRScheduler
    """,
    "bridge.utils.arrays": """
        Seeder append_dict dict2structed geometric_cumsum get_one_hot np_softmax structed2dict
    """,
    "bridge.utils.cluster": """
        distributed_mean=get_distributed_mean get_distributed_env
        is_apex_available=check_apex_available is_slurm_available=check_slurm_available
        get_slurm_params=get_slurm_nodes
    """,
    "bridge.utils.dataframes": """
        DictDataset balance_classes create_dataframe create_dataset dataframe_to_list
        get_dataset_labeling map_dataframe separate_tags
    """,
    "bridge.utils.devices": "get_available_gpus get_device prepare_cudnn",
    "bridge.utils.dicts": "flatten_dict",
    "bridge.base.distributed": """
        get_nn_from_ddp_module get_rank is_wrapped_with_ddp get_real_module=get_nn_from_ddp_module
        real_module_from_maybe_ddp=get_nn_from_ddp_module
    """,
    "bridge.utils.events": """
        EventReadingException=EventReadingError EventsFileReader SummaryItem SummaryReader
        plot_metrics plot_tensorboard_log EventReadingError
    """,
    "bridge.utils.folds": """
        folds_to_list split_dataframe split_dataframe_on_column_folds=column_fold_split
        split_dataframe_on_folds=default_fold_split
        split_dataframe_on_stratified_folds=stratified_fold_split split_dataframe_train_test
        split_dataset_train_test merge_multiple_fold_csv column_fold_split default_fold_split
        split_dataset=split_dataset_train_test stratified_fold_split
        utils.data.split_dataframe=split_dataframe_train_test
        utils.dataset.split_dataframe=split_dataframe_train_test
    """,
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.images": """
        _IMAGENET_MEAN=IMAGENET_MEAN _IMAGENET_STD=IMAGENET_STD has_image_extension imread
        imsave=imwrite imwrite mask_to_overlay_image mimread mimwrite_with_meta
        tensor_from_rgb_image tensor_to_ndimage
    """,
    "bridge.utils.initialization": """
        ACTIVATIONS bias_init_with_prob constant_init
        create_optimal_inner_init=get_optimal_inner_init kaiming_init normal_init outer_init
        uniform_init xavier_init
    """,
    "bridge.base.introspection": """
        get_fn_argsnames get_fn_default_params get_default_params=get_fn_default_params
    """,
    "bridge.utils.misc": """
        args_are_not_none boolean_flag get_hash get_utcnow_time is_exception make_tuple
        maybe_recursive_call pairwise copy_directory format_metric make_hashable
    """,
    "bridge.utils.optimizers": "get_optimizer_momentum set_optimizer_momentum",
    "bridge.utils.optional_folds": "read_csv_data read_multiple_dataframes",
    "bridge.utils.packing": """
        compress compress_if_needed decompress decompress_if_needed deserialize is_compressed pack
        pack_if_needed pickle_deserialize=deserialize pickle_serialize=serialize serialize unpack
        unpack_if_needed
    """,
    "bridge.utils.parallel": "DumbPool get_pool parallel_imap tqdm_parallel_imap",
    "bridge.utils.parameters": "get_optimizable_params set_requires_grad soft_update",
    "bridge.utils.plotting": "plot_confusion_matrix render_figure_to_tensor",
    "bridge.utils.selectors": "get_key_dict get_key_list get_key_str get_key_none=get_key_all",
    "bridge.utils.tensors": """
        ce_with_logits detach=detach_tensor get_network_output log1p_exp normal_logprob
        normal_sample
    """,
    "bridge.utils.tracing": "get_trace_name load_traced_model",
    "torch.utils.tensorboard": "SummaryWriter",
}

UNTIL = {
    "19.06.4": {
        f"{_FAMILY}.devices": "any2device=tensors2device",
        f"{_PACKAGE}.first": "get_hash get_short_hash",
        _IMAGES: "binary_mask_to_overlay_image=overlay_with_tinted_background",
    },
    "19.07.1": {f"{_PACKAGE}.first": "geometric_cumsum"},
    "19.09.5": {f"{_FAMILY}.devices": "prepare_cudnn"},
    "19.10.2": {"bridge.utils.images": "imread"},
    "19.11.2": {_IMAGES: "imread"},
    "19.11.3": {
        f"{_FAMILY}.renamed": "flatten_dict",
        f"{_PACKAGE}.tracing": "trace_model",
    },
    "19.12.2": {
        "bridge.utils.folds": "read_csv_data read_multiple_dataframes",
        f"{_PACKAGE}.dataframes": "create_dataset",
    },
    "20.01.1": {
        f"{_PACKAGE}.dataframes": "separate_tags",
        _IMAGES: "tensor_to_ndimage",
    },
    "20.02.1": {f"{_FAMILY}.devices": "get_available_gpus"},
}

LEFT_OUT = {
    "rl": "For reinforcement learning, use TorchRL or Stable-Baselines3.",
    "DynamicArray": "Append to a list, and call `numpy.stack` on it.",
    "utils.notebook": "Save the notebook from Jupyter's menu; code can no longer ask for it.",
    "pyarrow_deserialize pyarrow_serialize": "pyarrow dropped this format; use `pickle`.",
    "JPEG4PY_ENABLED LZ4_ENABLED PYARROW_ENABLED img": (
        "Test for the library with `importlib.util.find_spec`."
    ),
    "initialize_apex": "Apex is replaced by `--trainer.precision 16-mixed`.",
    "distributed_run": "Start the processes with `--trainer.devices N`.",
    "process_bert_output tokenize_text": "Call the tokenizers and models of `transformers`.",
    "CATALYST_ROOT PATH_TO_TEMPLATE URL URLS Wizard clone_pipeline run_wizard dl.scripts.init": (
        "Start from a copy of one of bridge's example configs."
    ),
    "utils.parallelize": "Use `concurrent.futures.ThreadPoolExecutor`.",
    "dl.scripts.make_report": "Compare runs in TensorBoard, or read them with `SummaryReader`.",
}
