"""The loader-wide callbacks that 20.x shares with 19.x, on its own base class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bridge.descriptions.metrics import ANY_CLASS, Formula, Metric
from bridge.generations.experiments.metrics import confusion, label_maps, meters, neighbours
from bridge.generations.experiments.metrics.base import ComparingCallback
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v20.state import StageFields


class _Comparing(ComparingCallback, Callback):
    _generation = 20

    def __init__(self, input_key: str, output_key: str) -> None:
        Callback.__init__(self, CallbackOrder.Metric, CallbackNode.All)
        super().__init__(input_key, output_key)

    def _loader_values(self, state: StageFields) -> dict[str, Any]:  # type: ignore[override]
        return state.loader_metrics


class MeterMetricsCallback(meters.MeterMetricsCallback, _Comparing): ...


class AUCCallback(meters.AUCCallback, MeterMetricsCallback): ...


class PrecisionRecallF1ScoreCallback(
    meters.PrecisionRecallF1ScoreCallback, MeterMetricsCallback
): ...


class KNNMetricCallback(neighbours.KNNMetricCallback, _Comparing):
    def _publish_pair(self, state: StageFields, pair: str, scores: dict[str, float]) -> None:  # type: ignore[override]
        state.epoch_metrics.update({f"{pair}_{name}": value for name, value in scores.items()})


class MultiClassDiceMetricCallback(label_maps.MulticlassDiceMetricCallback, _Comparing):
    """`dice_NAME` of the loader's pixels. A dict of `class_names` selects the classes.

    As in Catalyst, `dice_mean` averages whatever loader values start with `dice_` by then.
    """

    _averages_reported = True

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "dice",
        class_names: label_maps.ClassNames = None,
    ) -> None:
        super().__init__(prefix, input_key, output_key, class_names, class_prefix=prefix)

    def _publish(self, published: dict[str, Any], scores: np.ndarray) -> None:
        names = range(len(scores)) if self.class_names is None else self.class_names
        start = f"{self.prefix}_"
        for index, score in enumerate(scores):
            if not isinstance(names, Mapping) or index in names:
                published[f"{start}{names[index]}"] = score
        alike = [value for name, value in published.items() if name.startswith(start)]
        published[f"{start}mean"] = np.mean(alike)

    def _names_of_mean(self) -> tuple[str, ...]:
        return (f"{self.prefix}_mean",)

    def describe(self) -> Metric:
        if self.class_names is not None:
            return super().describe()
        of_classes = (f"{self.prefix}_{ANY_CLASS}",)
        settings = {"reported_classes": None, "averages_reported": True}
        return replace(
            super().describe(),
            formula=Formula(self._formula_name, settings),
            loader_names=(*self._names_of_mean(), *of_classes),
            class_names=of_classes,
        )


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

    def _tensorboard_and_epoch(self, state: StageFields) -> tuple[Any, int]:  # type: ignore[override]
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
