"""Callbacks for classifiers."""

from collections.abc import Iterable
from typing import ClassVar

from torch import Tensor

from bridge.generations.runners.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.metrics.accuracy import MultilabelAccuracyMetric
from bridge.metrics.base import PER_CLASS_BY_DEFAULT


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
        metric = self._served("AccuracyMetric")(topk, num_classes, prefix=prefix, suffix=suffix)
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
    _metric_class: ClassVar[str]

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
        metric = self._served(self._metric_class)(
            zero_division=zero_division,
            compute_per_class_metrics=compute_per_class_metrics,
            prefix=prefix,
            suffix=suffix,
            num_classes=num_classes,
        )
        super().__init__(metric, input_key, target_key, log_on_batch)


class PrecisionRecallF1SupportCallback(_PrecisionRecallCallback):
    """`{precision,recall,f1}/{_micro,_macro,_weighted}` of scores or labels."""

    _metric_class = "MulticlassPrecisionRecallF1SupportMetric"


class MultilabelPrecisionRecallF1SupportCallback(_PrecisionRecallCallback):
    """`{precision,recall,f1}/{_micro,_macro,_weighted}` of 0/1 decisions."""

    _metric_class = "MultilabelPrecisionRecallF1SupportMetric"


class AUCCallback(LoaderMetricCallback):
    """`auc` and `auc/{_micro,_macro,_weighted}` of the loader."""

    _metric_class = "AUCMetric"

    def __init__(
        self,
        input_key: str,
        target_key: str,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = self._served(self._metric_class)(
            compute_per_class_metrics=compute_per_class_metrics, prefix=prefix, suffix=suffix
        )
        super().__init__(metric, input_key, target_key)
