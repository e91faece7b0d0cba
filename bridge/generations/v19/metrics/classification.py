"""Callbacks for classifiers."""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v19.metrics.base import MeterMetricsCallback, MultiMetricCallback
from bridge.metrics.class_meters import AUCMeter
from bridge.metrics.confusion import class_count
from bridge.metrics.percent_accuracy import mean_average_accuracy
from bridge.releases.serving import ServedMetric, served_metric


class AccuracyCallback(MultiMetricCallback):
    """`accuracy01` and so on, in percent; for multi-label targets, one fraction."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "accuracy",
        accuracy_args: Sequence[int] | None = None,
        num_classes: int | None = None,
        threshold: float | None = None,
        activation: str | None = None,
    ) -> None:
        topk = accuracy_args or served_metric(19, "_get_default_accuracy_args")(num_classes)
        super().__init__(
            prefix,
            served_metric(19, "accuracy"),
            topk,
            input_key,
            output_key,
            threshold=threshold,
            activation=activation,
        )


class MapKCallback(MultiMetricCallback):
    """`map01` and so on."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "map",
        map_args: Sequence[int] | None = None,
        num_classes: int | None = None,
    ) -> None:
        topk = map_args or served_metric(19, "_get_default_accuracy_args")(num_classes)
        super().__init__(prefix, mean_average_accuracy, topk, input_key, output_key)


class AUCCallback(MeterMetricsCallback):
    """`auc/class_NAME` and `auc/_mean` of the loader."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "auc",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        activation: str | None = "Sigmoid",
    ) -> None:
        classes = class_count(class_names, num_classes)
        meters = [AUCMeter() for _ in range(classes)]
        super().__init__([prefix], meters, input_key, output_key, class_names, classes, activation)


class PrecisionRecallF1ScoreCallback(MeterMetricsCallback):
    """`{ppv,tpr,f1}/class_NAME` and `{ppv,tpr,f1}/_mean` of the loader."""

    _meter_type: Any = ServedMetric(19, "PrecisionRecallF1ScoreMeter")

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        threshold: float = 0.5,
        activation: str | None = "Sigmoid",
    ) -> None:
        names, classes = ["ppv", "tpr", "f1"], class_count(class_names, num_classes)
        meters = [self._meter_type(threshold) for _ in range(classes)]
        super().__init__(names, meters, input_key, output_key, class_names, classes, activation)
