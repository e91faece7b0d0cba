"""General helpers, type aliases and settings."""

_PACKAGE = "bridge.generations.v20.utils"

NAMES = {
    f"{_PACKAGE}.devices": "any2device",
    f"{_PACKAGE}.exporting": """
        quantize_model_from_checkpoint save_quantized_model trace_model_from_checkpoint
        trace_model_from_runner trace_model_from_state
    """,
    f"{_PACKAGE}.pruning": "prune_model",
    f"{_PACKAGE}.settings": """
        DEFAULT_SETTINGS SETTINGS Settings STATE_MAIN_METRIC default_settings=DEFAULT_SETTINGS
        tools.settings.settings=SETTINGS IS_GIT_AVAILABLE IS_HYDRA_AVAILABLE IS_OPTUNA_AVAILABLE
        IS_PRUNING_AVAILABLE IS_QUANTIZATION_AVAILABLE IS_XLA_AVAILABLE
        LOADER_INFER_PREFIX=INFER_PREFIX LOADER_TRAIN_PREFIX=TRAIN_PREFIX
        LOADER_VALID_PREFIX=VALID_PREFIX STAGE_INFER_PREFIX=INFER_PREFIX
        STAGE_TRAIN_PREFIX=TRAIN_PREFIX STAGE_VALID_PREFIX=VALID_PREFIX
    """,
    "bridge.generations.experiments.devices": "assert_fp16_available",
    "bridge.generations.common.swa": "get_averaged_weights_by_path_mask",
    "bridge.utils.activations": "get_activation_fn",
    "bridge.utils.aliases": """
        RunnerCriterion RunnerModel RunnerOptimizer RunnerScheduler tools.Criterion=TorchCriterion
        tools.Dataset=TorchDataset tools.Device=RunnerDevice tools.Model=TorchModel
        tools.Optimizer=TorchOptimizer tools.Scheduler=LRScheduler typing.Criterion=TorchCriterion
        typing.Dataset=TorchDataset typing.Device=RunnerDevice typing.Model=TorchModel
        typing.Optimizer=TorchOptimizer typing.Scheduler=LRScheduler utils.Criterion=TorchCriterion
        utils.Dataset=TorchDataset utils.Device=RunnerDevice utils.Model=TorchModel
        utils.Optimizer=TorchOptimizer utils.Scheduler=LRScheduler
    """,
    "bridge.utils.arrays": """
        Seeder append_dict dict2structed geometric_cumsum get_one_hot np_softmax structed2dict
    """,
    "bridge.utils.cluster": """
        distributed_mean=get_distributed_mean get_distributed_env
        is_apex_available=check_apex_available is_slurm_available=check_slurm_available
        check_amp_available check_apex_available check_slurm_available
        check_torch_distributed_initialized get_distributed_mean get_distributed_params
        get_slurm_params is_torch_distributed_initialized=check_torch_distributed_initialized
    """,
    "bridge.utils.dataframes": """
        DictDataset balance_classes create_dataframe create_dataset dataframe_to_list
        get_dataset_labeling map_dataframe separate_tags
    """,
    "bridge.utils.devices": "get_available_gpus get_device prepare_cudnn",
    "bridge.utils.dicts": "flatten_dict split_dict_to_subdicts",
    "bridge.base.distributed": """
        get_nn_from_ddp_module get_rank is_wrapped_with_ddp check_ddp_wrapped=is_wrapped_with_ddp
    """,
    "bridge.utils.events": """
        EventReadingException=EventReadingError EventsFileReader SummaryItem SummaryReader
        plot_metrics plot_tensorboard_log
    """,
    "bridge.utils.folds": """
        folds_to_list split_dataframe split_dataframe_on_column_folds=column_fold_split
        split_dataframe_on_folds=default_fold_split
        split_dataframe_on_stratified_folds=stratified_fold_split split_dataframe_train_test
        split_dataset_train_test merge_multiple_fold_csv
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
        uniform_init xavier_init get_optimal_inner_init reset_weights_if_possible
    """,
    "bridge.base.introspection": "get_fn_argsnames get_fn_default_params fn_ends_with_pass",
    "bridge.utils.misc": """
        args_are_not_none boolean_flag get_hash get_short_hash get_utcnow_time is_exception
        make_tuple maybe_recursive_call pairwise copy_directory format_metric get_attr
    """,
    "bridge.utils.optimizers": """
        get_optimizer_momentum set_optimizer_momentum get_optimizer_momentum_list
    """,
    "bridge.utils.optional_folds": "read_csv_data read_multiple_dataframes",
    "bridge.utils.packing": """
        compress compress_if_needed decompress decompress_if_needed deserialize is_compressed pack
        pack_if_needed pickle_deserialize pickle_serialize=serialize serialize unpack
        unpack_if_needed
    """,
    "bridge.utils.parallel": "DumbPool get_pool parallel_imap tqdm_parallel_imap",
    "bridge.utils.parameters": """
        get_optimizable_params set_requires_grad soft_update average_weights get_requires_grad
    """,
    "bridge.utils.plotting": "plot_confusion_matrix render_figure_to_tensor",
    "bridge.utils.pruning": "remove_reparametrization",
    "bridge.utils.selectors": """
        get_key_dict get_key_list get_key_str get_dictkey_auto_fn get_key_all get_key_none
    """,
    "bridge.utils.tensors": """
        ce_with_logits detach=detach_tensor get_network_output log1p_exp normal_logprob
        normal_sample trim_tensors utils.normalize
    """,
    "bridge.utils.timing": "TimeManager",
    "bridge.utils.tracing": "get_trace_name load_traced_model save_traced_model trace_model",
    "torch.utils.tensorboard": "SummaryWriter",
}

UNTIL = {
    "20.03.3": {
        "bridge.utils.cluster": "get_slurm_params=get_slurm_nodes",
        "bridge.generations.experiments.devices": "get_distributed_params",
    },
    "20.05": {"bridge.generations.experiments.tracing": "trace_model=trace_with_runner"},
    "20.06": {"bridge.utils.packing": "pickle_deserialize=deserialize"},
    "20.10.1": {"bridge.generations.experiments.devices": "any2device"},
    "20.11": {"bridge.generations.experiments.renamed": "get_short_hash"},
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
    "ConfigFileFinder MergedConfigParser": "`Settings.parse()` reads the same files.",
}
