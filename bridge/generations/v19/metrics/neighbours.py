"""The callback that scores embeddings by their nearest neighbours."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError, suggest
from bridge.generations.v19.metrics.base import _ComparingCallback
from bridge.metrics import neighbours
from bridge.metrics.accumulative import kept
from bridge.metrics.inputs import widened
from bridge.metrics.pooling import of_all_ranks
from bridge.notices import notify


class KNNMetricCallback(Stateful, _ComparingCallback):
    """`knn` of each loader, leaving one out, and `knn/NAME` for more than two classes.

    Unlike elsewhere, `input_key` names the embeddings and `output_key` the labels.
    `cv_loader_names` maps a loader to those that it classifies, scored as `{one}_{other}_cv`.
    """

    _state_keys = keys("sets", batches="_KNNMetricCallback__batches")

    def __init__(
        self,
        input_key: str = "logits",
        output_key: str = "targets",
        prefix: str = "knn",
        num_classes: int = 2,
        class_names: Sequence[str] | None = None,
        cv_loader_names: Mapping[str, Sequence[str]] | None = None,
        metric_fn: str = "f1-score",
        knn_metric: str = "euclidean",
        num_neighbors: int = 5,
    ) -> None:
        super().__init__(output_key, input_key)
        if metric_fn not in neighbours.SCORES:
            problem = f"there is no `metric_fn` `{metric_fn}`"
            raise UsageError(problem, fix=suggest(metric_fn, neighbours.SCORES))
        self.prefix = prefix
        self.num_classes = num_classes
        self.class_names = class_names or [str(index) for index in range(num_classes)]
        self.cv_loader_names = cv_loader_names
        self.knn_metric = knn_metric
        self.num_neighbors = num_neighbors
        self.sets: dict[str, tuple[Tensor, Tensor]] = {}
        self.__score_name = metric_fn
        self.__batches: list[tuple[Tensor, Tensor]] = []

    def on_loader_start(self, state: Any) -> None:
        self.__batches = []

    def on_batch_end(self, state: Any) -> None:
        features, labels = self._outputs_and_targets(state)
        self.__batches.append((kept(widened(features)), kept(labels.long().flatten())))

    def on_loader_end(self, state: Any) -> None:
        if not (batches := of_all_ranks(self.__batches)):
            return
        features, labels = map(torch.cat, zip(*batches, strict=True))
        if labels.max() >= self.num_classes:
            problem = f"KNNMetricCallback scores {self.num_classes} classes, but there are more"
            raise UsageError(problem, fix=f"set `num_classes={int(labels.max()) + 1}`")
        self.sets[state.loader_name] = features, labels
        self._loader_values(state).update(self.__scores(state.loader_name, None, labels))

    def on_epoch_end(self, state: Any) -> None:
        for known, others in (self.cv_loader_names or {}).items():
            for asked in others:
                if {known, asked} <= self.sets.keys():
                    scores = self.__scores(known, *self.sets[asked])
                    self._publish_pair(state, f"{known}_{asked}_cv", scores)
                else:
                    notify(f"`cv_loader_names` pairs `{known}` and `{asked}`, but one did not run")
        self.sets = {}

    def _publish_pair(self, state: Any, pair: str, scores: dict[str, float]) -> None:
        state.metrics.epoch_values.setdefault(pair, {}).update(scores)

    def __scores(self, known: str, queries: Tensor | None, labels: Tensor) -> dict[str, float]:
        guesses = neighbours.vote(*self.sets[known], queries, self.num_neighbors, self.knn_metric)
        whole, each = neighbours.score(self.__score_name, guesses, labels, self.num_classes)
        named = zip(self.class_names, each, strict=False)
        return {self.prefix: whole} | {f"{self.prefix}/{name}": value for name, value in named}
