"""General helpers."""

NAMES = {
    "bridge.faces.v19.utils.devices": "any2device assert_fp16_available get_available_gpus",
    "bridge.utils.activations": "get_activation_fn",
    "bridge.utils.devices": "get_device prepare_cudnn",
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.misc": """
        args_are_not_none boolean_flag copy_directory get_hash get_short_hash get_utcnow_time
        is_exception make_tuple maybe_recursive_call pairwise
    """,
    "bridge.utils.optimizers": "get_optimizer_momentum set_optimizer_momentum",
}
