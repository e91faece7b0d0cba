"""General helpers."""

NAMES = {
    "bridge.faces.v19.utils.devices": "any2device assert_fp16_available get_available_gpus",
    "bridge.faces.v19.utils.images": "imread",
    "bridge.faces.v19.utils.renamed": "flatten_dict get_short_hash",
    "bridge.faces.v19.utils.tracing": "trace_model",
    "bridge.utils.activations": "get_activation_fn",
    "bridge.utils.aliases": """
        _Criterion=TorchCriterion _Model=TorchModel _Optimizer=TorchOptimizer
        _Scheduler=LRScheduler
    """,
    "bridge.utils.arrays": """
        Seeder append_dict dict2structed geometric_cumsum get_one_hot np_softmax structed2dict
    """,
    "bridge.utils.dataframes": """
        DictDataset balance_classes create_dataframe create_dataset dataframe_to_list
        map_dataframe prepare_dataset_labeling separate_tags
    """,
    "bridge.utils.devices": "get_device prepare_cudnn",
    "bridge.utils.distributed": "get_real_module=get_nn_from_ddp_module is_wrapped_with_ddp",
    "bridge.utils.events": """
        EventReadingError EventsFileReader SummaryItem SummaryReader plot_metrics
        plot_tensorboard_log
    """,
    "bridge.utils.folds": """
        column_fold_split default_fold_split folds_to_list merge_multiple_fold_csv read_csv_data
        read_multiple_dataframes split_dataset=split_dataset_train_test stratified_fold_split
        utils.dataset.split_dataframe=split_dataframe_train_test utils.pandas.split_dataframe
    """,
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.images": """
        _IMAGENET_MEAN=IMAGENET_MEAN _IMAGENET_STD=IMAGENET_STD has_image_extension
        imsave=imwrite imwrite mask_to_overlay_image mimread mimwrite_with_meta
        tensor_from_rgb_image tensor_to_ndimage
    """,
    "bridge.utils.initialization": """
        ACTIVATIONS bias_init_with_prob constant_init kaiming_init normal_init outer_init
        create_optimal_inner_init=get_optimal_inner_init uniform_init xavier_init
    """,
    "bridge.utils.misc": """
        args_are_not_none boolean_flag copy_directory get_hash get_utcnow_time is_exception
        make_tuple maybe_recursive_call pairwise
    """,
    "bridge.utils.optimizers": "get_optimizer_momentum set_optimizer_momentum",
    "bridge.utils.packing": """
        compress compress_if_needed decompress decompress_if_needed deserialize is_compressed
        pack pack_if_needed pickle_deserialize=deserialize pickle_serialize=serialize serialize
        unpack unpack_if_needed
    """,
    "bridge.utils.parallel": "DumbPool get_pool parallel_imap tqdm_parallel_imap",
    "bridge.utils.parameters": "get_optimizable_params set_requires_grad soft_update",
    "bridge.utils.plotting": "plot_confusion_matrix render_figure_to_tensor",
    "bridge.utils.tensors": """
        ce_with_logits get_network_output log1p_exp normal_logprob normal_sample
    """,
    "torch.utils.tensorboard": "utils.tensorboard.SummaryWriter",
}

LEFT_OUT = {
    "rl": "For reinforcement learning, use TorchRL or Stable-Baselines3.",
    "utils.dynamic_array": "Append to a list, and call `numpy.stack` on it.",
    "utils.notebook": "Save the notebook from Jupyter's menu; code can no longer ask for it.",
    "pyarrow_deserialize pyarrow_serialize": "pyarrow dropped this format; use `pickle`.",
    "JPEG4PY_ENABLED LZ4_ENABLED PYARROW_ENABLED utils.image.img": (
        "Test for the library with `importlib.util.find_spec`."
    ),
    "dl.scripts.init": "Start from a copy of one of bridge's example configs.",
    "dl.scripts.make_report": "Compare runs in TensorBoard, or read them with `SummaryReader`.",
    "dl.scripts.trace": "Load the checkpoint, and call `catalyst.dl.utils.trace.trace_model`.",
}
