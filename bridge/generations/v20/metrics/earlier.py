"""The callbacks that were replaced or dropped by 20.12."""

from collections.abc import Sequence
from typing import Any

from bridge.generations.experiments.metrics import functions
from bridge.generations.v20.metrics import classification
from bridge.generations.v20.metrics.base import (
    BatchMetricCallback,
    LoaderMetricCallback,
    MultiMetricCallback,
)
from bridge.generations.v20.metrics.wrappers import wrap_every_class
from bridge.metrics.curves import auc_of_logits, binary_average_precision


class MapKCallback(functions.MapKCallback, MultiMetricCallback): ...


class DiceCallback(functions.DiceCallback, BatchMetricCallback): ...


class IouCallback(functions.IouCallback, BatchMetricCallback): ...


class ClasswiseIouCallback(functions.ClasswiseIouCallback, MultiMetricCallback): ...


class F1ScoreCallback(functions.F1ScoreCallback, BatchMetricCallback): ...


class AccuracyCallback(classification.AccuracyCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "accuracy",
        multiplier: float = 1.0,
        topk_args: Sequence[int] | None = None,
        num_classes: int | None = None,
        accuracy_args: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        depths = topk_args, num_classes, accuracy_args
        super().__init__(input_key, output_key, prefix, *depths, multiplier=multiplier, **kwargs)


class MultiLabelAccuracyCallback(classification.MultiLabelAccuracyCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "multi_label_accuracy",
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        super().__init__(input_key, output_key, prefix, activation, threshold)


class AUCCallback(LoaderMetricCallback):
    """`auc/class_00`, ... and `auc/mean` of the loader."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "auc",
        multiplier: float = 1.0,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = wrap_every_class(auc_of_logits, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, multiplier, **kwargs)


class AveragePrecisionCallback(LoaderMetricCallback):
    """`average_precision/class_00`, ... and `average_precision/mean` of the loader."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "average_precision",
        multiplier: float = 1.0,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = wrap_every_class(binary_average_precision, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, multiplier, **kwargs)
