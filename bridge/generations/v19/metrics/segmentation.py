"""Callbacks for masks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.generations.v19.metrics.base import (
    MetricCallback,
    MultiMetricCallback,
    _ComparingCallback,
)
from bridge.metrics import confusion
from bridge.metrics.empty_masks import iou_or_one
from bridge.metrics.overlap import pooled_f1_score
from bridge.metrics.pooling import of_all_ranks
from bridge.notices import notify
from bridge.releases.serving import served_metric

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState

ClassNames = Mapping[int, str] | Sequence[str] | None


class DiceCallback(MetricCallback):
    """`dice` of each batch as a whole; soft unless given a `threshold`."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "dice",
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        params = {"eps": eps, "threshold": threshold, "activation": activation}
        super().__init__(prefix, served_metric(19, "dice"), input_key, output_key, **params)


class IouCallback(MetricCallback):
    """`iou` of each batch as a whole; soft unless given a `threshold`."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "iou",
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        params = {"eps": eps, "threshold": threshold, "activation": activation}
        super().__init__(prefix, served_metric(19, "iou"), input_key, output_key, **params)


def _get_default_classwise_iou_args(num_classes: int | None) -> list[str]:
    if not num_classes or num_classes < 0:
        raise UsageError("the classes are unknown", fix="give `classes` or `num_classes`")
    return [str(index) for index in range(num_classes)]


class ClasswiseIouCallback(MultiMetricCallback):
    """`iou_NAME` for each channel of a batch of images."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "iou",
        classes: Sequence[str] | None = None,
        num_classes: int | None = None,
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        names = classes or _get_default_classwise_iou_args(num_classes)
        params = {"eps": eps, "threshold": threshold, "activation": activation}
        super().__init__(prefix, iou_or_one, names, input_key, output_key, **params)


class F1ScoreCallback(MetricCallback):
    """`f1_score` of each batch as a whole; soft unless given a `threshold`."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "f1_score",
        beta: float = 1.0,
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        params = {"beta": beta, "eps": eps, "threshold": threshold, "activation": activation}
        super().__init__(prefix, pooled_f1_score, input_key, output_key, **params)


class _LabelMapCallback(Stateful, _ComparingCallback):
    """Scores the loader's confusion matrix of pixels.

    Publishes `{class_prefix}_{name}` for each of `class_names`, and the mean over all classes as
    `mean` and, so that two such callbacks can be told apart, as `{prefix}_mean`.
    """

    _state_keys = keys("confusion_matrix")
    _score: Callable[..., np.ndarray]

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

    def on_batch_end(self, state: RunnerState) -> None:
        counts = confusion.calculate_confusion_matrix_from_tensors(
            *self._outputs_and_targets(state)
        )
        earlier = self.confusion_matrix
        self.confusion_matrix = counts if earlier is None else earlier + counts

    def on_loader_end(self, state: RunnerState) -> None:
        self.confusion_matrix = of_all_ranks(self.confusion_matrix)
        if self.confusion_matrix is None:
            return
        scores = self._score(**confusion.calculate_tp_fp_fn(self.confusion_matrix))
        self._publish(self._loader_values(state), scores)
        self._reset_stats()

    def _publish(self, published: dict[str, Any], scores: np.ndarray) -> None:
        given = () if self.class_names is None else self.class_names
        names = given if isinstance(given, Mapping) else dict(enumerate(given))
        for index, score in enumerate(scores.tolist()):
            if index in names:
                published[f"{self.class_prefix}_{names[index]}"] = score
        published["mean"] = published[f"{self.prefix}_mean"] = float(scores.mean())


class MulticlassDiceMetricCallback(_LabelMapCallback):
    _score = staticmethod(confusion.calculate_dice)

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
