"""The callback that matches queries with a gallery."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.metrics.accuracy import get_default_topk
from bridge.metrics.cmc import CMCMetric
from bridge.metrics.lookup import pick
from bridge.notices import notify


class CMCScoreCallback(Stateful, Callback):
    """`cmc01` and so on, of a loader that holds both queries and gallery."""

    _state_keys = keys(metric="_CMCScoreCallback__metric")

    def __init__(
        self,
        embeddings_key: str = "logits",
        labels_key: str = "targets",
        is_query_key: str = "is_query",
        prefix: str = "cmc",
        topk_args: Sequence[int] | None = None,
        num_classes: int | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Metric)
        self.embeddings_key = embeddings_key
        self.labels_key = labels_key
        self.is_query_key = is_query_key
        self.list_args = topk_args or get_default_topk(num_classes)
        self._prefix = prefix
        self.__metric = CMCMetric("embeddings", "labels", "is_query", self.list_args)

    def _is_query(self, marks: Tensor) -> Tensor:
        return marks.bool()

    def on_loader_start(self, runner: Any) -> None:
        self.__metric.reset(0, 0)

    def on_batch_end(self, runner: Any) -> None:
        self.__metric.update(
            embeddings=pick(runner.output, self.embeddings_key, self),
            labels=pick(runner.input, self.labels_key, self),
            is_query=self._is_query(pick(runner.input, self.is_query_key, self)),
        )

    def on_loader_end(self, runner: Any) -> None:
        scores = zip(self.list_args, self.__metric.compute_key_value().values(), strict=False)
        runner.loader_metrics.update({f"{self._prefix}{k:02}": score for k, score in scores})


class SwappedCMCScoreCallback(CMCScoreCallback):
    """Before 20.09.1 the gallery was looked up among the queries."""

    def _is_query(self, marks: Tensor) -> Tensor:
        notify("as in this release of Catalyst, CMC looks the gallery up among the queries")
        return ~marks.bool()
