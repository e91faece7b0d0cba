"""20.12's callbacks that score each class after an activation, and publish the mean.

With `per_class` they add `/mean` and `/class_00`, ..., or `class_args` appended as they are.
"""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v20.metrics import functional, wrappers
from bridge.generations.v20.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.metrics import curves, fscore


def _named(
    formula: wrappers.MetricFn, activation: str | None, per_class: bool, names: Sequence[str] | None
) -> wrappers.MetricFn:
    activated = wrappers.wrap_metric_fn_with_activation(formula, activation)
    return wrappers.wrap_class_metric2dict(activated, per_class, names)


class AUCCallback(LoaderMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "auc",
        activation: str | None = "Sigmoid",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(curves.auc_of_logits, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class AveragePrecisionCallback(LoaderMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "average_precision",
        activation: str | None = "Sigmoid",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(curves.binary_average_precision, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class PrecisionCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "precision",
        activation: str | None = "Softmax",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(fscore.precision, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class RecallCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "recall",
        activation: str | None = "Softmax",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(fscore.recall, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class F1ScoreCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "f1_score",
        activation: str | None = "Softmax",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(fscore.fbeta_score, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class DiceCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "dice",
        activation: str | None = "Sigmoid",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(functional.dice, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class IouCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "iou",
        activation: str | None = "Sigmoid",
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = _named(functional.iou, activation, per_class, class_args)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)
