"""Runners, experiments, the state, and the callbacks that drive training."""

NAMES = {
    "bridge.faces.v19.callback": "dl.core.Callback CallbackOrder LoggerCallback",
}
