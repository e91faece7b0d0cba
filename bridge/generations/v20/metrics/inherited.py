"""The loader-wide callbacks that 20.x kept from 19.x, with its own order and places for values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.generations.v19.metrics import base, classification, confusion, neighbours, segmentation
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder
from bridge.metrics.class_meters import LenientPrecisionRecallMeter


class _Comparing(base._ComparingCallback, Callback):
    """Comes last among the bases, and so stands between a 19.x class and 19.x's `Callback`."""

    def __init__(self, input_key: str, output_key: str) -> None:
        Callback.__init__(self, CallbackOrder.Metric, CallbackNode.All)
        self.input_key = input_key
        self.output_key = output_key

    def _loader_values(self, state: Any) -> dict[str, Any]:
        return state.loader_metrics


class MeterMetricsCallback(base.MeterMetricsCallback, _Comparing):
    pass


class AUCCallback(classification.AUCCallback, MeterMetricsCallback):
    pass


class PrecisionRecallF1ScoreCallback(
    classification.PrecisionRecallF1ScoreCallback, MeterMetricsCallback
):
    _meter_type = LenientPrecisionRecallMeter


class KNNMetricCallback(neighbours.KNNMetricCallback, _Comparing):
    def _publish_pair(self, state: Any, pair: str, scores: dict[str, float]) -> None:
        state.epoch_metrics.update({f"{pair}_{name}": value for name, value in scores.items()})


class MultiClassDiceMetricCallback(segmentation.MulticlassDiceMetricCallback, _Comparing):
    """`dice_NAME` of the loader's pixels. A dict of `class_names` selects the classes.

    As in Catalyst, `dice_mean` averages whatever loader values start with `dice_` by then.
    """

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "dice",
        class_names: segmentation.ClassNames = None,
    ) -> None:
        super().__init__(prefix, input_key, output_key, class_names)

    def _publish(self, published: dict[str, Any], scores: np.ndarray) -> None:
        names = range(len(scores)) if self.class_names is None else self.class_names
        start = f"{self.prefix}_"
        for index, score in enumerate(scores):
            if not isinstance(names, Mapping) or index in names:
                published[f"{start}{names[index]}"] = score
        alike = [value for name, value in published.items() if name.startswith(start)]
        published[f"{start}mean"] = np.mean(alike)


class ConfusionMatrixCallback(confusion.ConfusionMatrixCallback, _Comparing):
    """`version` is the earlier name of `mode`."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "confusion_matrix",
        mode: str = "tnt",
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        plot_params: dict[str, Any] | None = None,
        tensorboard_callback_name: str = "_tensorboard",
        version: str | None = None,
    ) -> None:
        classes = class_names, num_classes
        super().__init__(input_key, output_key, prefix, version or mode, *classes, plot_params)
        self.tensorboard_callback_name = tensorboard_callback_name

    def _tensorboard_and_epoch(self, state: Any) -> tuple[Any, int]:
        return state.callbacks.get(self.tensorboard_callback_name), state.global_epoch


class VersionedConfusionMatrixCallback(ConfusionMatrixCallback):
    """The signature before 20.10."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "confusion_matrix",
        version: str = "tnt",
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        plot_params: dict[str, Any] | None = None,
        tensorboard_callback_name: str = "_tensorboard",
    ) -> None:
        drawing = class_names, num_classes, plot_params, tensorboard_callback_name
        super().__init__(input_key, output_key, prefix, version, *drawing)
