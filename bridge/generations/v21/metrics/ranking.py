"""Callbacks for recommenders and for retrieval."""

from collections.abc import Iterable
from typing import Any, ClassVar

from bridge.errors import UnsupportedError
from bridge.generations.v21.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.releases.serving import served_metric


class _RankingCallback(BatchMetricCallback):
    _metric_name: ClassVar[str]

    def __init__(
        self,
        input_key: str,
        target_key: str,
        topk_args: Iterable[int] | None = None,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = served_metric(21, self._metric_name)(topk_args, prefix=prefix, suffix=suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class HitrateCallback(_RankingCallback):
    """`hitrate01` and so on: recall at k, or before 21.04 precision at k."""

    _metric_name = "HitrateMetric"


class MAPCallback(_RankingCallback):
    """`map01` and so on."""

    _metric_name = "MAPMetric"


class MRRCallback(_RankingCallback):
    """`mrr01` and so on."""

    _metric_name = "MRRMetric"


class NDCGCallback(_RankingCallback):
    """`ndcg01` and so on."""

    _metric_name = "NDCGMetric"


class _MatchingCallback(LoaderMetricCallback):
    def on_stage_start(self, runner: Any) -> None:
        if runner.engine.is_ddp:
            raise UnsupportedError(
                f"{type(self).__name__} needs all queries and the whole gallery in one process",
                fix="evaluate it in a run on one device",
            )


class CMCScoreCallback(_MatchingCallback):
    """`cmc01` and so on, of a loader that holds both queries and gallery."""

    def __init__(
        self,
        embeddings_key: str,
        labels_key: str,
        is_query_key: str,
        topk_args: Iterable[int] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, labels_key, is_query_key
        metric = served_metric(21, "CMCMetric")(*keys, topk_args, prefix=prefix, suffix=suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [labels_key])


class ReidCMCScoreCallback(_MatchingCallback):
    """`cmc01` and so on, for people (`pids_key`) seen by several cameras (`cids_key`)."""

    def __init__(
        self,
        embeddings_key: str,
        pids_key: str,
        cids_key: str,
        is_query_key: str,
        topk_args: Iterable[int] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = embeddings_key, pids_key, cids_key, is_query_key
        metric = served_metric(21, "ReidCMCMetric")(*keys, topk_args, prefix=prefix, suffix=suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [pids_key, cids_key])
