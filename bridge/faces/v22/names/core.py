"""Runners, engines, loggers, and the callbacks that drive training."""

NAMES = {
    "bridge.faces.v22.callback": """
        CallbackOrder ICallback Callback CallbackWrapper IMetricCallback ICriterionCallback
        IBackwardCallback IOptimizerCallback ISchedulerCallback ICheckpointCallback
    """,
}
