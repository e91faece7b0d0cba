"""Callbacks for masks before 20.12. They score a batch as a whole, softly without a `threshold`."""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v19.metrics.segmentation import _get_default_classwise_iou_args
from bridge.generations.v20.metrics.base import BatchMetricCallback, MultiMetricCallback
from bridge.metrics.empty_masks import iou_or_one
from bridge.metrics.overlap import pooled_f1_score
from bridge.releases.serving import served_metric


def _params(eps: float, threshold: float | None, activation: str | None) -> dict[str, Any]:
    return {"eps": eps, "threshold": threshold, "activation": activation}


class DiceCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "dice",
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        params = _params(eps, threshold, activation)
        super().__init__(prefix, served_metric(20, "dice"), input_key, output_key, **params)


class IouCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "iou",
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
    ) -> None:
        params = _params(eps, threshold, activation)
        super().__init__(prefix, iou_or_one, input_key, output_key, **params)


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
        params = _params(eps, threshold, activation)
        super().__init__(prefix, iou_or_one, names, input_key, output_key, classes=names, **params)


class F1ScoreCallback(BatchMetricCallback):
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
        params = _params(eps, threshold, activation)
        super().__init__(prefix, pooled_f1_score, input_key, output_key, beta=beta, **params)
