"""True and false positives and negatives. Every result is ordered tn, fp, fn, tp, support.

torchmetrics counts them, from decisions made here: it would threshold scores and refuse labels
outside the classes, where Catalyst did neither.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multilabel_stat_scores

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.metrics.base import ICallbackBatchMetric
from bridge.metrics.inputs import (
    has_other_than_binary,
    process_multiclass_components,
    process_multilabel_components,
    require_same_shape,
)
from bridge.metrics.pooling import State, over_all_ranks
from bridge.notices import notify

COUNTS = ("tn", "fp", "fn", "tp", "support")


def _tally(predicted: Tensor, true: Tensor) -> tuple[Tensor, ...]:
    """The counts of each column of two boolean matrices."""
    width = true.shape[1]
    if not true.numel():
        return tuple(true.new_zeros((5, width), dtype=torch.long))
    table = multilabel_stat_scores(predicted, true, width, average="none", validate_args=False)
    tp, fp, tn, fn, support = table.reshape(width, 5).T
    return tn, fp, fn, tp, support


def _tally_columns(predicted: Tensor, true: Tensor) -> tuple[Any, ...]:
    require_same_shape(predicted, true)
    return *(count.float() for count in _tally(predicted, true)), true.shape[1]


def get_binary_statistics(outputs: Tensor, targets: Tensor, label: int = 1) -> tuple[Tensor, ...]:
    """The counts of one label."""
    predicted, true = torch.broadcast_tensors(outputs == label, targets == label)
    return tuple(count[0] for count in _tally(predicted.reshape(-1, 1), true.reshape(-1, 1)))


def get_multiclass_statistics(
    outputs: Tensor, targets: Tensor, argmax_dim: int = -1, num_classes: int | None = None
) -> tuple[Any, ...]:
    """The counts of each class against the rest, and then the number of classes."""
    guesses, labels, width = process_multiclass_components(
        outputs, targets, argmax_dim, num_classes
    )
    classes = torch.arange(width, device=guesses.device)
    return _tally_columns(guesses.reshape(-1, 1) == classes, labels.reshape(-1, 1) == classes)


def get_multilabel_statistics(outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
    """The counts of each column of 0/1 decisions, and then the number of columns."""
    decisions, truth, *_ = process_multilabel_components(outputs, targets)
    _notify_if_scores(decisions)
    return _tally_columns(decisions == 1, truth == 1)


def _notify_if_scores(decisions: Tensor) -> None:
    if decisions.dtype != torch.bool and has_other_than_binary(decisions):
        notify(
            "precision, recall and F1 were given predictions that are not all 0 or 1; as in "
            "Catalyst only an exact 1 counts as positive, so threshold them first"
        )


def multiclass_statistics_without_count(
    outputs: Tensor, targets: Tensor, argmax_dim: int = -1, num_classes: int | None = None
) -> tuple[Tensor, ...]:
    """`get_multiclass_statistics` before 21.12."""
    return get_multiclass_statistics(outputs, targets, argmax_dim, num_classes)[:5]


def multilabel_statistics_without_count(outputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """`get_multilabel_statistics` before 21.12."""
    return get_multilabel_statistics(outputs, targets)[:5]


class _CountingMetric(Stateful, ICallbackBatchMetric):
    """Sums the counts in `statistics`."""

    _mode: str
    """The task: binary, multiclass or multilabel."""

    _state_keys = keys("statistics")
    _totalled, _set_by_first_batch = ("statistics",), ("num_classes",)

    def __init__(
        self,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
        num_classes: int | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        if prefix or suffix:
            notify(
                f"precision, recall, F1 and their counts get names like `{self._affixed('f1')}`; "
                "Catalyst ignored `prefix` and `suffix` here, so update what refers to them"
            )
        self.num_classes = num_classes
        self.reset()

    def reset(self) -> None:
        self.statistics: dict[str, Any] = defaultdict(self._no_counts)

    def _merge(self, shards: list[State]) -> State:
        merged = super()._merge(shards)
        return merged | {"statistics": defaultdict(self._no_counts, merged["statistics"])}

    def _no_counts(self) -> Any:
        return np.zeros(self.num_classes or 0)

    def _add(self, counts: Any) -> tuple[Any, ...]:
        arrays = torch.stack(counts).numpy(force=True)
        for name, count in zip(COUNTS, arrays, strict=True):
            self.statistics[name] += count
        return tuple(arrays)

    def _add_per_class(self, *counts: Any) -> tuple[Any, ...]:
        *per_class, width = counts
        self.num_classes = self.num_classes or width
        if width not in (1, self.num_classes):
            raise UsageError(
                f"{type(self).__name__} counts {self.num_classes} classes, but a batch has {width}",
                fix="set `num_classes` to the model's number of outputs, and check the labels",
            )
        return *self._add(per_class), self.num_classes

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, Any]:
        return self.__by_name(dict(zip(COUNTS, self.update(outputs, targets), strict=False)))

    @over_all_ranks
    def compute(self) -> Any:
        return self.statistics

    def compute_key_value(self) -> dict[str, Any]:
        return self.__by_name(self.compute())

    def __by_name(self, counts: dict[str, Any]) -> dict[str, Any]:
        return {self._affixed(name): counts[name] for name in sorted(counts)}


class BinaryStatisticsMetric(_CountingMetric):
    """The counts of the label 1. As in Catalyst, each total stands twice in its array."""

    _mode = "binary"

    def __init__(
        self, compute_on_call: bool = True, prefix: str | None = None, suffix: str | None = None
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix, num_classes=2)

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        if outputs.is_floating_point():
            _notify_if_scores(outputs)
        return self._add(get_binary_statistics(outputs, targets))


class MulticlassStatisticsMetric(_CountingMetric):
    """The counts of each class. Without `num_classes`, the first batch sets their number."""

    _mode = "multiclass"

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        statistics = get_multiclass_statistics(outputs, targets, num_classes=self.num_classes)
        counts = self._add_per_class(*statistics)
        support, classes = counts[-2:]
        if support.sum() < targets.numel() and targets.max() >= classes:
            notify(
                f"precision, recall and F1 count {classes} classes and, as in Catalyst, leave out "
                "higher labels; set `num_classes`, or else the first batch settles it"
            )
        return counts


class MultilabelStatisticsMetric(_CountingMetric):
    """The counts of each column."""

    _mode = "multilabel"

    def update(self, outputs: Tensor, targets: Tensor) -> tuple[Any, ...]:
        return self._add_per_class(*get_multilabel_statistics(outputs, targets))
