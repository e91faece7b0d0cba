"""Experiment trackers."""

_FACE = "bridge.generations.v22.trackers"

NAMES = {_FACE: "WandbLogger MLflowLogger CometLogger"}

UNTIL = {"22.02": {_FACE: "WandbLogger=SampleStepWandbLogger"}}

LEFT_OUT = {"NeptuneLogger": "Use TensorboardLogger, WandbLogger, MLflowLogger or CometLogger."}
