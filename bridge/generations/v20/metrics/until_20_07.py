"""The top-k callbacks before 20.08."""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v20.metrics.base import MultiMetricCallback
from bridge.generations.v20.metrics.functional import thresholded_accuracy
from bridge.metrics.accuracy import get_default_topk
from bridge.metrics.percent_accuracy import mean_average_accuracy


class AccuracyCallback(MultiMetricCallback):
    """`accuracy01` and so on, as fractions; for multi-label targets, one fraction."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "accuracy",
        accuracy_args: Sequence[int] | None = None,
        num_classes: int | None = None,
        threshold: float | None = None,
        activation: str | None = None,
    ) -> None:
        topk = accuracy_args or get_default_topk(num_classes)
        params: dict[str, Any] = {"topk": topk, "threshold": threshold, "activation": activation}
        super().__init__(prefix, thresholded_accuracy, topk, input_key, output_key, **params)


class MapKCallback(MultiMetricCallback):
    """`map01` and so on."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "map",
        map_args: Sequence[int] | None = None,
        num_classes: int | None = None,
    ) -> None:
        topk = map_args or get_default_topk(num_classes)
        super().__init__(prefix, mean_average_accuracy, topk, input_key, output_key, topk=topk)
