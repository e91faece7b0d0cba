"""Accuracy before 20.08, with an activation and a threshold of its own."""

from bridge.generations.experiments.metrics import functions
from bridge.generations.v20.metrics.base import MultiMetricCallback


class AccuracyCallback(functions.AccuracyCallback, MultiMetricCallback): ...
