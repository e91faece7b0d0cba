"""General helpers, type aliases and settings."""

NAMES = {
    "bridge.utils.devices": "any2device get_available_gpus get_device prepare_cudnn",
    "bridge.utils.parameters": "get_requires_grad set_requires_grad",
}
