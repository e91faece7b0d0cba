"""The callbacks that export, prune or update a model."""

NAMES = {
    "bridge.generations.v21.tools.export": "OnnxCallback QuantizationCallback TracingCallback",
    "bridge.generations.v21.tools.ema": "SoftUpdateCallaback",
    "bridge.generations.v21.tools.pruning": "OptunaPruningCallback PruningCallback",
}
