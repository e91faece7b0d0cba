"""Losses, layers, optimizers, schedulers and models."""

NAMES = {
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler",
    "bridge.faces.v22.contrib.schedulers": "OneCycleLRWithWarmup",
}
