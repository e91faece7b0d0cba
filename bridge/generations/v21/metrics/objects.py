"""The metric objects that 21.12 spells otherwise than 22.x."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from torch import Tensor

from bridge.metrics import accumulative, additive, cmc, confusion
from bridge.metrics.accuracy import accuracy, get_default_topk
from bridge.releases.serving import served_metric


class _TopKArgs:
    topk: Any

    @property
    def topk_args(self) -> Any:
        return self.topk

    @topk_args.setter
    def topk_args(self, depths: Any) -> None:
        self.topk = depths


class TopKMetric(additive.TopKMetric, _TopKArgs):
    def __init__(
        self,
        metric_name: str,
        metric_function: Callable[..., Iterable[Tensor]],
        topk_args: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(metric_name, metric_function, topk_args, compute_on_call, prefix, suffix)


class AccuracyMetric(TopKMetric):
    """`accuracy01` and so on, for `topk_args` or for the defaults that `num_classes` allows."""

    def __init__(
        self,
        topk_args: Iterable[int] | None = None,
        num_classes: int | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        depths = topk_args or get_default_topk(num_classes)
        super().__init__("accuracy", accuracy, depths, compute_on_call, prefix, suffix)


class _RankingMetric(TopKMetric):
    _name_and_function: ClassVar[tuple[str, str]]

    def __init__(
        self,
        topk_args: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        name, function = self._name_and_function
        super().__init__(
            name, served_metric(21, function), topk_args, compute_on_call, prefix, suffix
        )


class HitrateMetric(_RankingMetric):
    _name_and_function = ("hitrate", "hitrate")


class MRRMetric(_RankingMetric):
    _name_and_function = ("mrr", "mrr")


class MAPMetric(_RankingMetric):
    _name_and_function = ("map", "mean_average_precision")


class NDCGMetric(_RankingMetric):
    _name_and_function = ("ndcg", "ndcg")


class CMCMetric(cmc.CMCMetric, _TopKArgs):
    def __init__(
        self,
        embeddings_key: str,
        labels_key: str,
        is_query_key: str,
        topk_args: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, labels_key, is_query_key
        super().__init__(*keys, topk_args, compute_on_call, prefix, suffix)


class ReidCMCMetric(cmc.ReidCMCMetric, _TopKArgs):
    def __init__(
        self,
        embeddings_key: str,
        pids_key: str,
        cids_key: str,
        is_query_key: str,
        topk_args: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, pids_key, cids_key, is_query_key
        super().__init__(*keys, topk_args, compute_on_call, prefix, suffix)


class ConfusionMatrixMetric(confusion.ConfusionMatrixMetric):
    def __init__(
        self, num_classes: int, normalized: bool = False, compute_on_call: bool = True
    ) -> None:
        super().__init__(num_classes, normalized, compute_on_call)
        self.normalized = normalized


class AccumulationMetric(accumulative.AccumulativeMetric):
    """`AccumulativeMetric` before 21.08."""

    def __init__(
        self,
        accumulative_fields: Iterable[str] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(accumulative_fields, compute_on_call, prefix, suffix)
        self.accumulative_fields = self.keys
