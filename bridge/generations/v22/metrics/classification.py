"""Callbacks for classifiers."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from torch import Tensor

from bridge.generations.v22.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.metrics.accuracy import AccuracyMetric, MultilabelAccuracyMetric
from bridge.metrics.base import PER_CLASS_BY_DEFAULT, ICallbackBatchMetric, ICallbackLoaderMetric
from bridge.metrics.curves import AUCMetric
from bridge.metrics.precision_recall import (
    MulticlassPrecisionRecallF1SupportMetric,
    MultilabelPrecisionRecallF1SupportMetric,
)


class AccuracyCallback(BatchMetricCallback):
    """`accuracy01` and so on, as fractions."""

    def __init__(
        self,
        input_key: str,
        target_key: str,
        topk: Iterable[int] | None = None,
        num_classes: int | None = None,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = AccuracyMetric(topk, num_classes, prefix=prefix, suffix=suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class MultilabelAccuracyCallback(BatchMetricCallback):
    """`accuracy` over all elements. The threshold applies to the inputs as they are."""

    def __init__(
        self,
        input_key: str,
        target_key: str,
        threshold: float | Tensor = 0.5,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = MultilabelAccuracyMetric(threshold, prefix=prefix, suffix=suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class _PrecisionRecallCallback(BatchMetricCallback):
    _metric_type: ClassVar[Callable[..., ICallbackBatchMetric]]

    def __init__(
        self,
        input_key: str,
        target_key: str,
        num_classes: int | None = None,
        zero_division: int = 0,
        log_on_batch: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = type(self)._metric_type(
            zero_division=zero_division,
            compute_per_class_metrics=compute_per_class_metrics,
            prefix=prefix,
            suffix=suffix,
            num_classes=num_classes,
        )
        super().__init__(metric, input_key, target_key, log_on_batch)


class PrecisionRecallF1SupportCallback(_PrecisionRecallCallback):
    """`{precision,recall,f1}/{_micro,_macro,_weighted}` of scores or labels."""

    _metric_type = MulticlassPrecisionRecallF1SupportMetric


class MultilabelPrecisionRecallF1SupportCallback(_PrecisionRecallCallback):
    """`{precision,recall,f1}/{_micro,_macro,_weighted}` of 0/1 decisions."""

    _metric_type = MultilabelPrecisionRecallF1SupportMetric


class AUCCallback(LoaderMetricCallback):
    """`auc` and `auc/{_micro,_macro,_weighted}` of the loader."""

    _metric_type: ClassVar[Callable[..., ICallbackLoaderMetric]] = AUCMetric

    def __init__(
        self,
        input_key: str,
        target_key: str,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = type(self)._metric_type(
            compute_per_class_metrics=compute_per_class_metrics, prefix=prefix, suffix=suffix
        )
        super().__init__(metric, input_key, target_key)
