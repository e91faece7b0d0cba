"""The callback that scores embeddings by their nearest neighbours."""

import functools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Metric
from bridge.errors import UsageError, suggest
from bridge.generations.experiments.metrics.base import BatchState, ComparingCallback, loader_name
from bridge.metrics import neighbours
from bridge.metrics.accumulative import kept
from bridge.metrics.inputs import widened
from bridge.metrics.pooling import of_all_ranks
from bridge.notices import notify


class KNNMetricCallback(Stateful, ComparingCallback):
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

    def on_loader_start(self, state: BatchState) -> None:
        self.__batches = []

    def on_batch_end(self, state: BatchState) -> None:
        features, labels = self._outputs_and_targets(state)
        self.__batches.append((kept(widened(features)), kept(labels.long().flatten())))

    def on_loader_end(self, state: BatchState) -> None:
        if not (batches := of_all_ranks(self.__batches)):
            return
        features, labels = map(torch.cat, zip(*batches, strict=True))
        if labels.max() >= self.num_classes:
            problem = f"KNNMetricCallback scores {self.num_classes} classes, but there are more"
            raise UsageError(problem, fix=f"set `num_classes={int(labels.max()) + 1}`")
        self.sets[loader_name(state)] = features, labels
        self._loader_values(state).update(self.__scores(loader_name(state), None, labels))

    def on_epoch_end(self, state: BatchState) -> None:
        for known, others in (self.cv_loader_names or {}).items():
            for asked in others:
                if {known, asked} <= self.sets.keys():
                    scores = self.__scores(known, *self.sets[asked])
                    self._publish_pair(state, f"{known}_{asked}_cv", scores)
                else:
                    notify(f"`cv_loader_names` pairs `{known}` and `{asked}`, but one did not run")
        self.sets = {}

    def _publish_pair(self, state: BatchState, pair: str, scores: dict[str, float]) -> None:
        raise NotImplementedError

    def describe(self) -> Metric:
        has_classes = self.num_classes > 2 and self.__score_name != "accuracy"
        labels = self.class_names[: self.num_classes] if has_classes else ()
        of_classes = tuple(f"{self.prefix}/{label}" for label in labels)
        settings = {
            "score": self.__score_name,
            "num_classes": self.num_classes,
            "num_neighbors": self.num_neighbors,
            "distance": self.knn_metric,
            "loader_pairs": self.cv_loader_names,
        }
        function = functools.partial(
            neighbours.leave_one_out,
            name=self.__score_name,
            classes=self.num_classes,
            k=self.num_neighbors,
            distance=self.knn_metric,
        )
        return Metric(
            name=self.prefix,
            formula=Formula("knn", settings, function=function),
            reduction="whole_loader",
            inputs=self._described_inputs(),
            loader_names=(self.prefix, *of_classes),
            class_names=of_classes,
        )

    def __scores(self, known: str, queries: Tensor | None, labels: Tensor) -> dict[str, float]:
        guesses = neighbours.vote(*self.sets[known], queries, self.num_neighbors, self.knn_metric)
        whole, of_classes = neighbours.score(self.__score_name, guesses, labels, self.num_classes)
        named = zip(self.class_names, of_classes, strict=False)
        return {self.prefix: whole} | {f"{self.prefix}/{name}": value for name, value in named}
