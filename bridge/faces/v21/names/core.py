"""Runners, engines, loggers, configs, and the callbacks that drive training."""

_FACE = "bridge.faces.v21"

NAMES = {
    f"{_FACE}.callback": """
        ICallback Callback CallbackNode CallbackOrder CallbackScope CallbackWrapper CallbackList
        ICriterionCallback IOptimizerCallback ISchedulerCallback
    """,
    f"{_FACE}.registry": "REGISTRY registry.Registry",
}
