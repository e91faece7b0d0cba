"""Counts, precision and recall before 21.12, when `mode` chose the kind of task."""

from typing import Any

from torch import Tensor

from bridge.errors import UsageError, suggest
from bridge.metrics import counts
from bridge.metrics.base import PER_CLASS_BY_DEFAULT
from bridge.metrics.precision_recall import _AveragedScores

_UPDATES: dict[str, Any] = {
    "binary": counts.BinaryStatisticsMetric.update,
    "multiclass": counts.MulticlassStatisticsMetric.update,
    "multilabel": counts.MultilabelStatisticsMetric.update,
}


def _checked(mode: str) -> str:
    if mode not in _UPDATES:
        raise UsageError(f"there is no mode `{mode}`", fix=suggest(mode, _UPDATES))
    return mode


class StatisticsMetric(counts._CountingMetric):
    def __init__(
        self,
        mode: str,
        num_classes: int | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix, num_classes)
        self._mode = _checked(mode)

    def _no_counts(self) -> Any:
        return 0 if self._mode == "binary" and not self.num_classes else super()._no_counts()

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        return _UPDATES[self._mode](self, outputs, targets)[:5]


class PrecisionRecallF1SupportMetric(_AveragedScores, StatisticsMetric):
    def __init__(
        self,
        mode: str,
        num_classes: int | None = None,
        zero_division: int = 0,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        reporting = compute_on_call, compute_per_class_metrics, prefix, suffix
        super().__init__(zero_division, *reporting, num_classes)
        self._mode = _checked(mode)


class _OfOneMode(PrecisionRecallF1SupportMetric):
    def __init__(
        self,
        num_classes: int | None = None,
        zero_division: int = 0,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        reporting = compute_on_call, compute_per_class_metrics, prefix, suffix
        super().__init__(self._mode, num_classes, zero_division, *reporting)


class MulticlassPrecisionRecallF1SupportMetric(_OfOneMode):
    _mode = "multiclass"


class MultilabelPrecisionRecallF1SupportMetric(_OfOneMode):
    _mode = "multilabel"
