"""The callbacks that update a target model or prune a trial."""

NAMES = {
    "bridge.generations.v22.tools.ema": "SoftUpdateCallaback",
    "bridge.generations.v22.tools.trials": "OptunaPruningCallback",
}
