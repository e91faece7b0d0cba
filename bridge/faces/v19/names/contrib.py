"""Criteria, modules, optimizers, schedulers and models."""

NAMES = {
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler OneCycleLRWithWarmup",
}
