"""Experiment trackers."""

_PACKAGE = "bridge.generations.v19.trackers"

NAMES = {_PACKAGE: "WandbRunner SupervisedWandbRunner"}

UNTIL = {
    last: {
        _PACKAGE: f"WandbRunner={kind}WandbRunner SupervisedWandbRunner=Supervised{kind}WandbRunner"
    }
    for last, kind in (("19.10.2", "Underscore"), ("20.01.1", "Uploading"))
}
