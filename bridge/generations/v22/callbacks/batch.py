"""Callbacks that rewrite the batch or its metrics."""

from bridge.generations.runners.callbacks.batch import Aggregating, Mixup, Transforming
from bridge.generations.v22.callback import Callback
from bridge.generations.v22.registry import REGISTRY


class BatchTransformCallback(Transforming, Callback):
    """Applies a function to some values of the batch, or without keys to the whole of it."""

    _function_registry = REGISTRY


class MixupCallback(Mixup, Callback):
    """Mixes each row of the named values with the next row."""


class MetricAggregationCallback(Aggregating, Callback):
    """Makes one metric of several. The loader's value is made anew from the loader's metrics."""
