"""Experiment trackers."""

_PACKAGE = "bridge.generations.v22.trackers"

NAMES = {_PACKAGE: "WandbLogger MLflowLogger CometLogger"}

UNTIL = {"22.02": {_PACKAGE: "WandbLogger=SampleStepWandbLogger"}}

LEFT_OUT = {"NeptuneLogger": "Use TensorboardLogger, WandbLogger, MLflowLogger or CometLogger."}
