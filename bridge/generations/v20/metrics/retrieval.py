"""The callback that matches queries with a gallery."""

from collections.abc import Sequence

from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Input, Metric
from bridge.generations.experiments.metrics.base import output_and_input
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.state import StageFields
from bridge.metrics.accuracy import get_default_topk
from bridge.metrics.cmc import CMCMetric
from bridge.metrics.lookup import pick
from bridge.notices import notify


class CMCScoreCallback(Stateful, Callback):
    """`cmc01` and so on, of a loader that holds both queries and gallery."""

    _state_keys = keys(metric="_CMCScoreCallback__metric")
    _swaps_queries_and_gallery = False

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
        if not self._swaps_queries_and_gallery:
            return marks.bool()
        notify("as in this release of Catalyst, CMC looks the gallery up among the queries")
        return ~marks.bool()

    def on_loader_start(self, runner: StageFields) -> None:
        self.__metric.reset(0, 0)

    def on_batch_end(self, runner: StageFields) -> None:
        output, batch = output_and_input(runner)
        self.__metric.update(
            embeddings=pick(output, self.embeddings_key, self),
            labels=pick(batch, self.labels_key, self),
            is_query=self._is_query(pick(batch, self.is_query_key, self)),
        )

    def on_loader_end(self, runner: StageFields) -> None:
        scores = zip(self.list_args, self.__metric.compute_key_value().values(), strict=False)
        runner.loader_metrics.update({f"{self._prefix}{k:02}": score for k, score in scores})

    def describe(self) -> Metric:
        swaps = {"swaps_queries_and_gallery": self._swaps_queries_and_gallery}
        return Metric(
            name=self._prefix,
            formula=Formula("cmc", {"topk": tuple(self.list_args), **swaps}),
            reduction="whole_loader",
            inputs=(
                Input("output", self.embeddings_key, "embeddings"),
                Input("input", self.is_query_key, "is_query"),
                Input("input", self.labels_key, "labels"),
            ),
            loader_names=tuple(f"{self._prefix}{k:02}" for k in self.list_args),
        )


class SwappedCMCScoreCallback(CMCScoreCallback):
    """Before 20.09.1 the gallery was looked up among the queries."""

    _swaps_queries_and_gallery = True
