"""Callbacks for recommenders and for retrieval."""

from collections.abc import Iterable
from typing import ClassVar

from bridge.base.distributed import get_world_size
from bridge.errors import UnsupportedError
from bridge.generations.runners.metrics.base import BatchMetricCallback, LoaderMetricCallback


class RankingCallback(BatchMetricCallback):
    _metric_class: ClassVar[str]

    def __init__(
        self,
        input_key: str,
        target_key: str,
        topk: Iterable[int] | None = None,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = self._served(self._metric_class)(topk, prefix=prefix, suffix=suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class HitrateCallback(RankingCallback):
    """`hitrate01` and so on: recall at k, or before 21.04 precision at k."""

    _metric_class = "HitrateMetric"


class MAPCallback(RankingCallback):
    """`map01` and so on."""

    _metric_class = "MAPMetric"


class MRRCallback(RankingCallback):
    """`mrr01` and so on."""

    _metric_class = "MRRMetric"


class NDCGCallback(RankingCallback):
    """`ndcg01` and so on."""

    _metric_class = "NDCGMetric"


def require_one_process(callback: object) -> None:
    if get_world_size() > 1:
        raise UnsupportedError(
            f"{type(callback).__name__} needs all queries and the whole gallery in one process",
            fix="evaluate it in a run on one device",
        )


class CMCScoreCallback(LoaderMetricCallback):
    """`cmc01` and so on, of a loader that holds both queries and gallery."""

    def __init__(
        self,
        embeddings_key: str,
        labels_key: str,
        is_query_key: str,
        topk: Iterable[int] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, labels_key, is_query_key
        metric = self._served("CMCMetric")(*keys, topk, prefix=prefix, suffix=suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [labels_key])


class ReidCMCScoreCallback(LoaderMetricCallback):
    """`cmc01` and so on, for people (`pids_key`) seen by several cameras (`cids_key`)."""

    def __init__(
        self,
        embeddings_key: str,
        pids_key: str,
        cids_key: str,
        is_query_key: str,
        topk: Iterable[int] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, pids_key, cids_key, is_query_key
        metric = self._served("ReidCMCMetric")(*keys, topk, prefix=prefix, suffix=suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [pids_key, cids_key])
