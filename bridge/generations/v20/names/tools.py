"""The callbacks that export, prune or inspect a model."""

_TOOLS = "bridge.generations.v20.tools"

NAMES = {
    f"{_TOOLS}.export": """
        DynamicQuantizationCallback TracingCallback TracerCallback=TracingCallback
    """,
    f"{_TOOLS}.gradients": "GradNormLogger SaveModelGradsCallback=GradNormLogger",
    f"{_TOOLS}.masks": "DrawMasksCallback InferMaskCallback contrib.callbacks.DEFAULT_COLORS",
    f"{_TOOLS}.pruning": """
        OptunaPruningCallback OptunaCallback=OptunaPruningCallback PruningCallback
    """,
    f"{_TOOLS}.transforms": "BatchTransformCallback",
    "bridge.utils.pruning": "PRUNING_FN",
}

LEFT_OUT = {"_wrap_pruning_fn": "Use functools.partial."}
