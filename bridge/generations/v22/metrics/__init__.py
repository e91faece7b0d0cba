"""The metric callbacks of 22.x. The metrics themselves are in `bridge.metrics`."""
