"""The callbacks that update a target model or prune a trial."""

NAMES = {
    "bridge.faces.v22.tools.following": "SoftUpdateCallaback",
    "bridge.faces.v22.tools.trials": "OptunaPruningCallback",
}
