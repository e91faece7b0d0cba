"""The metric objects that 21.x spells otherwise than 22.x."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from bridge.generations.common.signatures import alias, renamed
from bridge.generations.v21.metrics.variants import variant
from bridge.metrics import accumulative, accuracy, additive, cmc, confusion, ranking
from bridge.releases.serving import served_metric


def with_topk_args(later: Any) -> Any:
    """The constructor of a class, with `topk` under its name of 21.x."""
    return renamed(later.__init__, topk="topk_args")


class TopKMetric(additive.TopKMetric):
    __init__ = with_topk_args(additive.TopKMetric)
    topk_args = alias("topk")


class _BuiltInTopKMetric(TopKMetric):
    additive_metrics = alias("metrics")

    @cached_property
    def metric_name_mean(self) -> str:
        return self._affixed(self.metric_name)

    @cached_property
    def metric_name_std(self) -> str:
        return f"{self.metric_name_mean}/std"

    def _by_name(self, values: Iterable[float], tail: str = "") -> dict[str, float]:
        named = super()._by_name(values, tail)
        if variant().repeats_top_one and 1 in self.topk:
            first = self._affixed(f"{self.metric_name}01")
            named[self.metric_name_mean + tail] = named[first + tail]
        return named


class AccuracyMetric(accuracy.AccuracyMetric, _BuiltInTopKMetric):
    __init__ = with_topk_args(accuracy.AccuracyMetric)


class _RankingMetric(ranking.RankingMetric, _BuiltInTopKMetric):
    __init__ = with_topk_args(ranking.RankingMetric)


class HitrateMetric(ranking.HitrateMetric, _RankingMetric):
    @property
    def _formula(self) -> tuple[str, Any]:  # type: ignore[override]
        return "hitrate", served_metric(21, "hitrate")


class MAPMetric(ranking.MAPMetric, _RankingMetric):
    @property
    def _formula(self) -> tuple[str, Any]:  # type: ignore[override]
        return "map", served_metric(21, "mean_average_precision")


class MRRMetric(ranking.MRRMetric, _RankingMetric): ...


class NDCGMetric(ranking.NDCGMetric, _RankingMetric): ...


class _QueryGalleryMetric(cmc.QueryGalleryMetric):
    topk_args = alias("topk")

    def _name_at(self, k: int) -> str:
        if variant().cmc_suffix_precedes_depth:
            return f"{self._affixed('cmc')}{k:02d}"
        return super()._name_at(k)


class CMCMetric(cmc.CMCMetric, _QueryGalleryMetric):
    __init__ = with_topk_args(cmc.CMCMetric)


class ReidCMCMetric(cmc.ReidCMCMetric, _QueryGalleryMetric):
    __init__ = with_topk_args(cmc.ReidCMCMetric)


class ConfusionMatrixMetric(confusion.ConfusionMatrixMetric):
    __init__ = renamed(confusion.ConfusionMatrixMetric.__init__, normalize="normalized")
    normalized = alias("normalize")


class AccumulationMetric(accumulative.AccumulativeMetric):
    """`AccumulativeMetric` before 21.08."""

    __init__ = renamed(accumulative.AccumulativeMetric.__init__, keys="accumulative_fields")
    accumulative_fields = alias("keys")
