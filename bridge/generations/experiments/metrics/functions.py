"""Callbacks that give a built-in function to their generation's `MetricCallback`.

Those for masks score a batch as a whole, and softly unless they are given a `threshold`.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from bridge.errors import UsageError
from bridge.metrics.empty_masks import iou_or_one
from bridge.metrics.overlap import pooled_f1_score
from bridge.metrics.percent_accuracy import mean_average_accuracy
from bridge.releases.serving import served_metric


class _FunctionCallback:
    _generation: ClassVar[int]
    _list_argument: Callable[[str, Sequence[Any]], dict[str, Any]]
    """The keyword by which the function gets `list_args`, if its generation passes none."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    def _served(self, name: str) -> Any:
        return served_metric(self._generation, name)


class AccuracyCallback(_FunctionCallback):
    """`accuracy01` and so on, in percent before 20.03; for multi-label targets, one fraction."""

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
        topk = accuracy_args or self._served("_get_default_accuracy_args")(num_classes)
        params = self._list_argument("topk", topk)
        params |= {"threshold": threshold, "activation": activation}
        super().__init__(prefix, self._served("accuracy"), topk, input_key, output_key, **params)


class MapKCallback(_FunctionCallback):
    """`map01` and so on."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "map",
        map_args: Sequence[int] | None = None,
        num_classes: int | None = None,
    ) -> None:
        topk = map_args or self._served("_get_default_accuracy_args")(num_classes)
        params = self._list_argument("topk", topk)
        super().__init__(prefix, mean_average_accuracy, topk, input_key, output_key, **params)


class DiceCallback(_FunctionCallback):
    """`dice` of each batch as a whole."""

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
        super().__init__(prefix, self._served("dice"), input_key, output_key, **params)


class IouCallback(_FunctionCallback):
    """`iou` of each batch as a whole."""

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
        super().__init__(prefix, self._served("iou"), input_key, output_key, **params)


def _get_default_classwise_iou_args(num_classes: int | None) -> list[str]:
    if not num_classes or num_classes < 0:
        raise UsageError("the classes are unknown", fix="give `classes` or `num_classes`")
    return [str(index) for index in range(num_classes)]


class ClasswiseIouCallback(_FunctionCallback):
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
        params |= self._list_argument("classes", names)
        super().__init__(prefix, iou_or_one, names, input_key, output_key, **params)


class F1ScoreCallback(_FunctionCallback):
    """`f1_score` of each batch as a whole."""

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
