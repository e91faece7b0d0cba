"""Precision, recall and F1 of a batch, and of a loader's pooled counts."""

from typing import Any

from torch import Tensor

from bridge.descriptions.metrics import ANY_CLASS, Formula, Metric
from bridge.metrics.base import PER_CLASS_BY_DEFAULT
from bridge.metrics.counts import (
    BinaryStatisticsMetric,
    MulticlassStatisticsMetric,
    MultilabelStatisticsMetric,
    _CountingMetric,
)
from bridge.metrics.fscore import get_aggregated_metrics, get_binary_metrics
from bridge.metrics.pooling import over_all_ranks

SCORES = ("precision", "recall", "f1")


class BinaryPrecisionRecallF1Metric(BinaryStatisticsMetric):
    """`precision`, `recall` and `f1` of 0/1 decisions."""

    def __init__(
        self,
        zero_division: int = 0,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.zero_division = zero_division

    def _no_counts(self) -> int:
        return 0

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        _, fp, fn, tp, _ = super().update(outputs, targets)
        return get_binary_metrics(tp, fp, fn, self.zero_division)

    @over_all_ranks
    def compute(self) -> tuple[Any, ...]:
        tp, fp, fn = (self.statistics[name] for name in ("tp", "fp", "fn"))
        return get_binary_metrics(tp, fp, fn, self.zero_division)

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, Any]:
        return dict(zip(map(self._affixed, SCORES), self.update(outputs, targets), strict=True))

    def compute_key_value(self) -> dict[str, Any]:
        return dict(zip(map(self._affixed, SCORES), self.compute(), strict=True))


class _AveragedScores(_CountingMetric):
    """Turns the per-class counts of the next base into `f1/_micro`, `f1/class_00` and so on."""

    def __init__(
        self,
        zero_division: int = 0,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
        num_classes: int | None = None,
    ) -> None:
        _CountingMetric.__init__(self, compute_on_call, prefix, suffix, num_classes)
        self.zero_division = zero_division
        self.compute_per_class_metrics = compute_per_class_metrics

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        _, fp, fn, tp, support, *_ = super().update(outputs, targets)  # type: ignore[safe-super]
        return get_aggregated_metrics(tp, fp, fn, support, self.zero_division)

    @over_all_ranks
    def compute(self) -> tuple[Any, ...]:
        """The scores per class (if asked for), micro, macro and weighted."""
        tp, fp, fn, support = (self.statistics[name] for name in ("tp", "fp", "fn", "support"))
        per_class, *averages = get_aggregated_metrics(tp, fp, fn, support, self.zero_division)
        return per_class if self.compute_per_class_metrics else [], *averages

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, Any]:
        return self._convert_metrics_to_kv(*self.update(outputs, targets))

    def compute_key_value(self) -> dict[str, Any]:
        return self._convert_metrics_to_kv(*self.compute())

    def _convert_metrics_to_kv(
        self, per_class: Any, micro: Any, macro: Any, weighted: Any
    ) -> dict[str, Any]:
        averages = {"micro": micro, "macro": macro, "weighted": weighted}
        values = {
            f"{self._affixed(name)}/{self._average_mark}{kind}": score
            for kind, scores in averages.items()
            for name, score in zip(SCORES, scores, strict=False)
        }
        if self.compute_per_class_metrics:
            for name, scores in zip(
                map(self._affixed, (*SCORES, "support")), per_class, strict=True
            ):
                values |= {f"{name}/class_{index:02d}": score for index, score in enumerate(scores)}
        return values

    def _describe(self) -> Metric:
        kinds = (*SCORES, "support") if self.compute_per_class_metrics else ()
        of_classes = tuple(f"{self._affixed(kind)}/class_{ANY_CLASS}" for kind in kinds)
        names = (*self._convert_metrics_to_kv([()] * 4, SCORES, SCORES, SCORES), *of_classes)
        settings = {"num_classes": self.num_classes, "zero_division": self.zero_division}
        return Metric(
            name=self._affixed("precision_recall_f1"),
            formula=Formula("precision_recall_f1", {"task": self._mode, **settings}),
            reduction="whole_loader",
            batch_names=names,
            loader_names=names,
            class_names=of_classes,
        )


class MulticlassPrecisionRecallF1SupportMetric(_AveragedScores, MulticlassStatisticsMetric):
    """For a row of scores, or a predicted label, against one true label."""


class MultilabelPrecisionRecallF1SupportMetric(_AveragedScores, MultilabelStatisticsMetric):
    """For a row of 0/1 decisions against a row of 0/1 targets."""
