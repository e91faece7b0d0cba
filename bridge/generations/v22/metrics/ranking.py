"""Callbacks for recommenders and for retrieval."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar

from bridge.errors import UnsupportedError
from bridge.generations.v22.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.metrics.additive import TopKMetric
from bridge.metrics.cmc import CMCMetric, ReidCMCMetric
from bridge.metrics.ranking import HitrateMetric, MAPMetric, MRRMetric, NDCGMetric

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class _RankingCallback(BatchMetricCallback):
    _metric_type: ClassVar[Callable[..., TopKMetric]]

    def __init__(
        self,
        input_key: str,
        target_key: str,
        topk: Iterable[int] | None = None,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = type(self)._metric_type(topk, prefix=prefix, suffix=suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class HitrateCallback(_RankingCallback):
    """`hitrate01` and so on: recall at k."""

    _metric_type = HitrateMetric


class MAPCallback(_RankingCallback):
    """`map01` and so on."""

    _metric_type = MAPMetric


class MRRCallback(_RankingCallback):
    """`mrr01` and so on."""

    _metric_type = MRRMetric


class NDCGCallback(_RankingCallback):
    """`ndcg01` and so on."""

    _metric_type = NDCGMetric


class _MatchingCallback(LoaderMetricCallback):
    def on_experiment_start(self, runner: IRunner) -> None:
        if runner.engine.num_processes > 1:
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
        topk: Iterable[int] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = CMCMetric(embeddings_key, labels_key, is_query_key, topk, True, prefix, suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [labels_key])


class ReidCMCScoreCallback(_MatchingCallback):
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
        metric = ReidCMCMetric(*keys, topk, prefix=prefix, suffix=suffix)
        super().__init__(metric, [embeddings_key, is_query_key], [pids_key, cids_key])
