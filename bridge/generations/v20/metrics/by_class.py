"""20.12's callbacks that score each class after an activation, and publish the mean.

With `per_class` they add `/mean` and `/class_00`, ... Given `class_args`, they do so too, and
append those names as they are.
"""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v20.metrics import functional, wrappers
from bridge.generations.v20.metrics.base import (
    BatchMetricCallback,
    LoaderMetricCallback,
    _GivenFunction,
)
from bridge.metrics import curves, fscore


def _constructor(formula: wrappers.MetricFn, name: str, default_activation: str) -> Any:
    """These callbacks differ only in their formula and two defaults."""

    def __init__(
        self: _GivenFunction,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = name,
        activation: str | None = default_activation,
        per_class: bool = False,
        class_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        activated = wrappers.wrap_metric_fn_with_activation(formula, activation)
        metric_fn = wrappers.wrap_class_metric2dict(activated, per_class, class_args)
        _GivenFunction.__init__(self, prefix, metric_fn, input_key, output_key, **kwargs)

    return __init__


class AUCCallback(LoaderMetricCallback):
    __init__ = _constructor(curves.auc_of_logits, "auc", "Sigmoid")


class AveragePrecisionCallback(LoaderMetricCallback):
    __init__ = _constructor(curves.binary_average_precision, "average_precision", "Sigmoid")


class PrecisionCallback(BatchMetricCallback):
    __init__ = _constructor(fscore.precision, "precision", "Softmax")


class RecallCallback(BatchMetricCallback):
    __init__ = _constructor(fscore.recall, "recall", "Softmax")


class F1ScoreCallback(BatchMetricCallback):
    __init__ = _constructor(fscore.fbeta_score, "f1_score", "Softmax")


class DiceCallback(BatchMetricCallback):
    __init__ = _constructor(functional.dice, "dice", "Sigmoid")


class IouCallback(BatchMetricCallback):
    __init__ = _constructor(functional.iou, "iou", "Sigmoid")
