"""General helpers."""

NAMES = {
    "bridge.utils.devices": "any2device get_available_gpus get_device prepare_cudnn",
    "bridge.utils.frozen": "FrozenClass",
    "bridge.utils.misc": """
        boolean_flag get_attr get_hash get_short_hash get_utcnow_time make_tuple
        maybe_recursive_call pairwise
    """,
    "bridge.utils.mixup": "mixup_batch",
    "bridge.utils.optimizers": """
        get_optimizer_momentum get_optimizer_momentum_list set_optimizer_momentum
    """,
    "bridge.utils.timing": "TimeManager",
}
