"""Experiment trackers."""

NAMES = {"bridge.generations.v21.trackers": "WandbLogger MLflowLogger CometLogger"}

LEFT_OUT = {
    "NeptuneLogger": "Use TensorboardLogger, WandbLogger, MLflowLogger or CometLogger.",
    "EXCLUDE_PARAMS EXPERIMENT_PARAMS STAGE_PARAMS": "Pass `exclude` to MLflowLogger.",
}
