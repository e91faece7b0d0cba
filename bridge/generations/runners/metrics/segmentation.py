"""Callbacks for masks. They apply no activation, and are soft unless given a `threshold`."""

from collections.abc import Sequence
from typing import ClassVar

from bridge.generations.runners.metrics.base import BatchMetricCallback
from bridge.metrics.base import PER_CLASS_BY_DEFAULT


class _OverlapCallback(BatchMetricCallback):
    _metric_class: ClassVar[str]

    def __init__(
        self,
        input_key: str,
        target_key: str,
        class_dim: int = 1,
        weights: Sequence[float] | None = None,
        class_names: Sequence[str] | None = None,
        threshold: float | None = None,
        log_on_batch: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = self._served(self._metric_class)(
            *(class_dim, weights, class_names, threshold),
            compute_per_class_metrics=compute_per_class_metrics,
            prefix=prefix,
            suffix=suffix,
        )
        super().__init__(metric, input_key, target_key, log_on_batch)


class IOUCallback(_OverlapCallback):
    """`iou`, and for the loader `iou/_micro` and `iou/_macro`."""

    _metric_class = "IOUMetric"


class DiceCallback(_OverlapCallback):
    """`dice`, and for the loader `dice/_micro` and `dice/_macro`."""

    _metric_class = "DiceMetric"


class TrevskyCallback(BatchMetricCallback):
    """`trevsky`, and for the loader `trevsky/_micro` and `trevsky/_macro`."""

    _metric_class = "TrevskyMetric"

    def __init__(
        self,
        input_key: str,
        target_key: str,
        alpha: float,
        beta: float | None = None,
        class_dim: int = 1,
        weights: Sequence[float] | None = None,
        class_names: Sequence[str] | None = None,
        threshold: float | None = None,
        log_on_batch: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = self._served(self._metric_class)(
            *(alpha, beta, class_dim, weights, class_names, threshold),
            compute_per_class_metrics=compute_per_class_metrics,
            prefix=prefix,
            suffix=suffix,
        )
        super().__init__(metric, input_key, target_key, log_on_batch)
