"""Runners, engines, loggers, the registry and the callbacks that are not metrics."""

_FACE = "bridge.faces.v21"

NAMES = {
    f"{_FACE}.callback": """
        Callback CallbackList CallbackNode CallbackOrder CallbackScope CallbackWrapper ICallback
        ICheckpointCallback ICriterionCallback IOptimizerCallback ISchedulerCallback
    """,
    f"{_FACE}.registry": "REGISTRY registry.Registry",
}
