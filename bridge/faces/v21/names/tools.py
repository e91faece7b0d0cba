"""The callbacks that export, prune or update a model."""

NAMES = {
    "bridge.faces.v21.tools.export": "OnnxCallback QuantizationCallback TracingCallback",
    "bridge.faces.v21.tools.following": "SoftUpdateCallaback",
    "bridge.faces.v21.tools.pruning": "OptunaPruningCallback PruningCallback",
}
