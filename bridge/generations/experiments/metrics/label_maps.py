"""Callbacks that score the best channel of each pixel against a map of labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Metric
from bridge.generations.experiments.metrics.base import BatchState, ComparingCallback
from bridge.metrics import confusion
from bridge.metrics.pooling import of_all_ranks
from bridge.notices import notify

ClassNames = Mapping[int, str] | Sequence[str] | None


class _LabelMapCallback(Stateful, ComparingCallback):
    """Scores the loader's confusion matrix of pixels.

    Publishes `{class_prefix}_{name}` for each of `class_names`, and the mean over all classes as
    `mean` and, so that two such callbacks can be told apart, as `{prefix}_mean`.
    """

    _state_keys = keys("confusion_matrix")
    _score: Callable[..., np.ndarray]
    _formula_name: str
    _averages_reported = False

    def __init__(
        self,
        prefix: str,
        input_key: str,
        output_key: str,
        class_names: ClassNames,
        class_prefix: str,
        metric_params: dict[str, Any],
    ) -> None:
        super().__init__(input_key, output_key)
        if metric_params:
            notify(f"{type(self).__name__} has no use for {', '.join(metric_params)}")
        self.prefix = prefix
        self.class_names = class_names
        self.class_prefix = class_prefix
        self.metric_params = metric_params
        self.confusion_matrix: np.ndarray | None = None

    def _reset_stats(self) -> None:
        self.confusion_matrix = None

    def on_batch_end(self, state: BatchState) -> None:
        counts = confusion.calculate_confusion_matrix_from_tensors(
            *self._outputs_and_targets(state)
        )
        earlier = self.confusion_matrix
        self.confusion_matrix = counts if earlier is None else earlier + counts

    def on_loader_end(self, state: BatchState) -> None:
        self.confusion_matrix = of_all_ranks(self.confusion_matrix)
        if self.confusion_matrix is None:
            return
        scores = self._score(**confusion.calculate_tp_fp_fn(self.confusion_matrix))
        self._publish(self._loader_values(state), scores)
        self._reset_stats()

    def _publish(self, published: dict[str, Any], scores: np.ndarray) -> None:
        names = self._names_of_classes()
        for index, score in enumerate(scores.tolist()):
            if index in names:
                published[names[index]] = score
        published.update(dict.fromkeys(self._names_of_mean(), float(scores.mean())))

    def _names_of_classes(self) -> dict[int, str]:
        given = () if self.class_names is None else self.class_names
        labels = given.items() if isinstance(given, Mapping) else enumerate(given)
        return {index: f"{self.class_prefix}_{label}" for index, label in labels}

    def _names_of_mean(self) -> tuple[str, ...]:
        return "mean", f"{self.prefix}_mean"

    def describe(self) -> Metric:
        by_index = dict(sorted(self._names_of_classes().items()))
        settings = {
            "reported_classes": tuple(by_index),
            "averages_reported": self._averages_reported,
        }
        return Metric(
            name=self.prefix,
            formula=Formula(self._formula_name, settings),
            reduction="whole_loader",
            inputs=self._described_inputs(),
            loader_names=(*self._names_of_mean(), *by_index.values()),
            class_names=tuple(by_index.values()),
        )


class MulticlassDiceMetricCallback(_LabelMapCallback):
    _score = staticmethod(confusion.calculate_dice)
    _formula_name = "label_dice"

    def __init__(
        self,
        prefix: str = "dice",
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: ClassNames = None,
        class_prefix: str = "",
        **metric_params: Any,
    ) -> None:
        super().__init__(prefix, input_key, output_key, class_names, class_prefix, metric_params)


class MulticlassIOUMetricCallback(_LabelMapCallback):
    _score = staticmethod(confusion.calculate_jaccard)
    _formula_name = "label_iou"

    def __init__(
        self,
        prefix: str = "jaccard",
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: ClassNames = None,
        class_prefix: str = "",
        **metric_params: Any,
    ) -> None:
        super().__init__(prefix, input_key, output_key, class_names, class_prefix, metric_params)
