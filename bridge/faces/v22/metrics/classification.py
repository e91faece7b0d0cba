"""Callbacks for classifiers."""

from collections.abc import Iterable

from torch import Tensor

from bridge.faces.v22.metrics.base import BatchMetricCallback
from bridge.metrics.accuracy import AccuracyMetric, MultilabelAccuracyMetric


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
