"""The metric callbacks that 19.x shares with 20.x, on its own base classes."""

from collections.abc import Mapping
from typing import Any

from bridge.generations.experiments.metrics import (
    confusion,
    functions,
    label_maps,
    meters,
    neighbours,
)
from bridge.generations.experiments.metrics.base import BatchState
from bridge.generations.v19.metrics.base import (
    MetricCallback,
    MultiMetricCallback,
    _ComparingCallback,
    manager_of,
)
from bridge.generations.v19.state import RunnerState


class AccuracyCallback(functions.AccuracyCallback, MultiMetricCallback): ...


class MapKCallback(functions.MapKCallback, MultiMetricCallback): ...


class DiceCallback(functions.DiceCallback, MetricCallback): ...


class IouCallback(functions.IouCallback, MetricCallback): ...


class ClasswiseIouCallback(functions.ClasswiseIouCallback, MultiMetricCallback): ...


class F1ScoreCallback(functions.F1ScoreCallback, MetricCallback): ...


class MeterMetricsCallback(meters.MeterMetricsCallback, _ComparingCallback): ...


class AUCCallback(meters.AUCCallback, MeterMetricsCallback): ...


class PrecisionRecallF1ScoreCallback(
    meters.PrecisionRecallF1ScoreCallback, MeterMetricsCallback
): ...


class MulticlassDiceMetricCallback(label_maps.MulticlassDiceMetricCallback, _ComparingCallback): ...


class MulticlassIOUMetricCallback(label_maps.MulticlassIOUMetricCallback, _ComparingCallback): ...


class KNNMetricCallback(neighbours.KNNMetricCallback, _ComparingCallback):
    def _publish_pair(self, state: BatchState, pair: str, scores: dict[str, float]) -> None:
        manager_of(state).epoch_values.setdefault(pair, {}).update(scores)


class ConfusionMatrixCallback(confusion.ConfusionMatrixCallback, _ComparingCallback):
    def _tensorboard_and_epoch(self, state: RunnerState) -> tuple[Any, int]:  # type: ignore[override]
        if isinstance(state.loggers, Mapping):
            return state.loggers.get("tensorboard"), state.epoch
        found = (logger for logger in state.loggers if hasattr(logger, "loggers"))
        return next(found, None), state.epoch
