"""The 21.x callbacks that are not metrics."""
