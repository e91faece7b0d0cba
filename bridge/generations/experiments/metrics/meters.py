"""Callbacks that feed a meter for each class, and publish the meters' values for the loader."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.introspection import is_built_in
from bridge.descriptions.metrics import Formula, Metric
from bridge.errors import UsageError
from bridge.generations.experiments.metrics.base import BatchState, ComparingCallback
from bridge.metrics.class_meters import (
    AUCMeter,
    LenientPrecisionRecallMeter,
    PrecisionRecallF1ScoreMeter,
)
from bridge.metrics.confusion import class_count
from bridge.metrics.formulas import activation_name
from bridge.metrics.inputs import as_columns
from bridge.metrics.meters import Meter
from bridge.metrics.pooling import pooled
from bridge.notices import notify
from bridge.releases.serving import served_metric
from bridge.utils.activations import get_activation_fn


class MeterMetricsCallback(ComparingCallback):
    """Feeds a meter per column; the loader gets `name/class_0`, ... and `name/_mean`."""

    def __init__(
        self,
        metric_names: Sequence[str],
        meter_list: Sequence[Meter],
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        activation: str | None = "Sigmoid",
    ) -> None:
        super().__init__(input_key, output_key)
        self.metric_names = metric_names
        self.meters = meter_list
        self.class_names = class_names
        self.num_classes = num_classes
        self.activation = activation
        self.activation_fn = get_activation_fn(activation)

    def _reset_stats(self) -> None:
        for meter in self.meters:
            meter.reset()

    def on_loader_start(self, state: BatchState) -> None:
        self._reset_stats()

    def on_batch_end(self, state: BatchState) -> None:
        logits, targets = (side.detach().float() for side in self._outputs_and_targets(state))
        scores, truth = self.__with_columns(self.activation_fn(logits), targets)
        if all(map(is_built_in, self.meters)):  # a user's meter may expect the model's device
            scores, truth = scores.cpu(), truth.cpu()
        for column in range(self.num_classes):
            self.meters[column].add(scores[:, column], truth[:, column])

    def on_loader_end(self, state: BatchState) -> None:
        published = self._loader_values(state)
        by_name: dict[str, list[Any]] = {name: [] for name in self.metric_names}
        with pooled(self.meters):
            readings = [_readings(meter) for meter in self.meters]
        for index, reading in enumerate(readings):
            for name, value in zip(self.metric_names, reading, strict=False):
                published[self.__name_of_class(name, index)] = value
                by_name[name].append(value)
        for name, values in by_name.items():
            published[f"{name}/_mean"] = float(np.mean(values))
        self._reset_stats()

    def describe(self) -> Metric:
        names, classes = self.metric_names, range(len(self.meters))
        of_classes = tuple(self.__name_of_class(name, index) for name in names for index in classes)
        return Metric(
            name="_".join(names),
            formula=self.__formula(),
            reduction="whole_loader",
            inputs=self._described_inputs(),
            loader_names=(*(f"{name}/_mean" for name in names), *of_classes),
            class_names=of_classes,
        )

    def __formula(self) -> Formula:
        settings = {"activation": activation_name(self.activation), "columns": self.num_classes}
        kinds = {(type(meter), getattr(meter, "threshold", None)) for meter in self.meters}
        kind, threshold = kinds.pop() if len(kinds) == 1 else (None, None)
        if kind is AUCMeter:
            return Formula("auc", settings)
        if kind in (PrecisionRecallF1ScoreMeter, LenientPrecisionRecallMeter):
            deciding = {"threshold": threshold, "is_lenient": kind is LenientPrecisionRecallMeter}
            return Formula("thresholded_precision_recall_f1", settings | deciding)
        return Formula("metric_object", settings, self.meters)

    def __name_of_class(self, name: str, index: int) -> str:
        return f"{name}/class_{index if self.class_names is None else self.class_names[index]}"

    def __with_columns(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = as_columns(scores, self.output_key) if scores.ndim == 1 else scores
        columns, name = scores.shape[1], type(self).__name__
        mismatch = f"{name} scores {self.num_classes} classes, but the model gives {columns}"
        if columns < self.num_classes:
            raise UsageError(mismatch, fix=f"set `num_classes={columns}`")
        if columns > self.num_classes:
            notify(f"{mismatch}; as in Catalyst the rest are left out, so check `num_classes`")
        if targets.ndim > 1:
            return scores, targets
        if columns == 1:
            return scores, targets[:, None]
        return scores, torch.nn.functional.one_hot(targets.long(), columns).float()


def _readings(meter: Meter) -> Iterable[Any]:
    reading = meter.value()
    return [reading] if isinstance(reading, (int, float)) else reading


class AUCCallback(MeterMetricsCallback):
    """`auc/class_NAME` and `auc/_mean` of the loader."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "auc",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        activation: str | None = "Sigmoid",
    ) -> None:
        classes = class_count(class_names, num_classes)
        meters = [AUCMeter() for _ in range(classes)]
        super().__init__([prefix], meters, input_key, output_key, class_names, classes, activation)


class PrecisionRecallF1ScoreCallback(MeterMetricsCallback):
    """`{ppv,tpr,f1}/class_NAME` and `{ppv,tpr,f1}/_mean` of the loader."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        threshold: float = 0.5,
        activation: str | None = "Sigmoid",
    ) -> None:
        names, classes = ["ppv", "tpr", "f1"], class_count(class_names, num_classes)
        kind = served_metric(self._generation, "PrecisionRecallF1ScoreMeter")
        meters = [kind(threshold) for _ in range(classes)]
        super().__init__(names, meters, input_key, output_key, class_names, classes, activation)
