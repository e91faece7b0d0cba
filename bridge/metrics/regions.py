"""Overlap scores of a batch, and of a loader's pooled counts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import ANY_CLASS, Metric
from bridge.metrics import overlap
from bridge.metrics.base import PER_CLASS_BY_DEFAULT, ICallbackBatchMetric
from bridge.metrics.formulas import formula_of
from bridge.metrics.inputs import widened
from bridge.metrics.pooling import over_all_ranks


class RegionBasedMetric(Stateful, ICallbackBatchMetric):
    """`metric_fn(tp, fp, fn)` of each channel, and averages. A batch always names each class."""

    _state_keys = keys(totals="_totals")
    _totalled, _set_by_first_batch = ("_totals",), ("class_names",)

    def __init__(
        self,
        metric_fn: Callable[..., Tensor],
        metric_name: str,
        class_dim: int = 1,
        weights: Sequence[float] | None = None,
        class_names: Sequence[str] | None = None,
        threshold: float | None = 0.5,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.metric_fn = metric_fn
        self.metric_name = metric_name
        self.class_dim = class_dim
        self.weights = weights
        self.class_names = class_names
        self.threshold = threshold
        self.compute_per_class_metrics = compute_per_class_metrics
        self._totals: Tensor | None = None

    @property
    def statistics(self) -> dict[int, dict[str, Tensor]]:
        """The counts so far, by channel."""
        channels = () if self._totals is None else self._totals.T
        return {
            index: {"tp": tp, "fp": fp, "fn": fn} for index, (tp, fp, fn) in enumerate(channels)
        }

    def reset(self) -> None:
        self._totals = None

    def update(self, outputs: Tensor, targets: Tensor) -> Tensor:
        masks = widened(outputs), widened(targets)
        per_channel = overlap.get_segmentation_statistics(*masks, self.class_dim, self.threshold)
        counts = torch.stack(per_channel).cpu()
        self.__check_classes(counts.shape[1])
        self._totals = counts if self._totals is None else self._totals + counts
        return self.metric_fn(*counts)

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, Any]:
        scores = self.update(outputs, targets)
        return self.__by_name(scores, {"": scores.mean()}, self.__weighted(scores))

    def compute(self) -> Any:
        """The scores per class (if asked for), micro, macro and weighted (or None)."""
        return self._scores()

    @over_all_ranks
    def _scores(self) -> tuple[list[Tensor], Any, Any, Any]:
        if self._totals is None:
            return [], math.nan, math.nan, None if self.weights is None else math.nan
        scores = list(self.metric_fn(*self._totals))
        micro = self.metric_fn(*sum(self._totals.T, torch.tensor(0)))
        per_class = scores if self.compute_per_class_metrics else []
        return per_class, micro, sum(scores) / len(scores), self.__weighted(scores)

    @over_all_ranks
    def compute_key_value(self) -> dict[str, Any]:
        return self._named_scores(*self.compute())

    def _named_scores(self, scores: Any, micro: Any, macro: Any, weighted: Any) -> dict[str, Any]:
        mark = self._average_mark
        averages = {f"/{mark}micro": micro, "": macro, f"/{mark}macro": macro}
        return self.__by_name(scores, averages, weighted)

    def _describe(self) -> Metric:
        name = self._affixed(self.metric_name)
        labels = self.class_names or [f"class_{ANY_CLASS}"]
        of_classes = tuple(f"{name}/{label}" for label in labels)
        weighted = None if self.weights is None else math.nan
        reported = of_classes if self.compute_per_class_metrics else ()
        formula = formula_of(self.metric_fn)
        counting = {key: getattr(self, key) for key in ("class_dim", "threshold", "weights")}
        return Metric(
            name=name,
            formula=replace(formula, settings={**formula.settings, **counting}),
            reduction="whole_loader",
            batch_names=(*of_classes, *self.__by_name((), {"": math.nan}, weighted)),
            loader_names=(*reported, *self._named_scores((), math.nan, math.nan, weighted)),
            class_names=reported,
        )

    def __check_classes(self, channels: int) -> None:
        if self.class_names is None:
            self.class_names = [f"class_{index:02d}" for index in range(channels)]
        overlap.require_one_per_class("class_names", self.class_names, channels)
        if self.weights is not None:
            overlap.require_one_per_class("weights", self.weights, channels)

    def __weighted(self, scores: Any) -> Any:
        if self.weights is None:
            return None
        return sum(score * weight for score, weight in zip(scores, self.weights, strict=True))

    def __by_name(self, scores: Any, averages: dict[str, Any], weighted: Any) -> dict[str, Any]:
        classes = zip(self.class_names or (), scores, strict=False)
        values = {f"/{name}": score for name, score in classes} | averages
        if weighted is not None:
            values[f"/{self._average_mark}weighted"] = weighted
        return {self._affixed(self.metric_name) + tail: value for tail, value in values.items()}


class _SymmetricOverlap(RegionBasedMetric):
    _formula: ClassVar[tuple[str, Callable[..., Tensor]]]

    def __init__(
        self,
        class_dim: int = 1,
        weights: Sequence[float] | None = None,
        class_names: Sequence[str] | None = None,
        threshold: float | None = None,
        eps: float = 1e-7,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        name, formula = self._formula
        channels = class_dim, weights, class_names, threshold
        reporting = compute_on_call, compute_per_class_metrics, prefix, suffix
        super().__init__(partial(formula, eps=eps), name, *channels, *reporting)


class IOUMetric(_SymmetricOverlap):
    _formula = ("iou", overlap.iou_of_counts)


class DiceMetric(_SymmetricOverlap):
    _formula = ("dice", overlap.dice_of_counts)


class TrevskyMetric(RegionBasedMetric):
    """The Tversky index: `alpha` weighs the false negatives, `beta` the false positives."""

    def __init__(
        self,
        alpha: float,
        beta: float | None = None,
        class_dim: int = 1,
        weights: Sequence[float] | None = None,
        class_names: Sequence[str] | None = None,
        threshold: float | None = None,
        eps: float = 1e-7,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        beta = overlap.trevsky_beta(alpha, beta)
        formula = partial(overlap.trevsky_of_counts, alpha=alpha, beta=beta, eps=eps)
        channels = class_dim, weights, class_names, threshold
        reporting = compute_on_call, compute_per_class_metrics, prefix, suffix
        super().__init__(formula, "trevsky", *channels, *reporting)
