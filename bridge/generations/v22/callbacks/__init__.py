"""The 22.x callbacks that drive training. The metric callbacks are in `metrics`."""
