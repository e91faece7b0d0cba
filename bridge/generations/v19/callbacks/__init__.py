"""The 19.x callbacks that drive training. The metric callbacks are in `metrics`."""
