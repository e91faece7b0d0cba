"""`state.metrics`: batch values, their means over a loader, and the best epoch."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.callbacks.lookup import loader_metric
from bridge.callbacks.ranking import beats
from bridge.errors import UsageError
from bridge.metrics.meters import AverageValueMeter
from bridge.metrics.pooling import means_of_all_ranks
from bridge.utils.numbers import as_number


class MetricManager:
    """A loader's metric is the plain mean of its batch values, whatever the batches' sizes."""

    def __init__(
        self,
        valid_loader: str = "valid",
        main_metric: str = "loss",
        minimize: bool = True,
        batch_consistant_metrics: bool = True,
    ) -> None:
        self._valid_loader, self._main_metric = valid_loader, main_metric
        self._minimize = minimize
        self._batch_consistant_metrics = batch_consistant_metrics
        self._current_loader_name: Any = None
        self._meters: Any = None
        self._batch_values: Any = None
        self.epoch_values: Any = None
        self.valid_values: Any = None
        self.is_best: Any = None
        self.best_main_metric_value = math.inf if minimize else -math.inf

    @property
    def batch_values(self) -> dict[str, float]:
        return self._batch_values

    @property
    def main_metric_value(self) -> float:
        return loader_metric(self.epoch_values, self._valid_loader, self._main_metric)

    @staticmethod
    def _to_single_value(value: Any) -> float:
        number = as_number(value)
        if number is None:
            raise UsageError(f"a batch metric must be a single number, not {value!r}")
        return number

    def add_batch_value(
        self,
        name: str | None = None,
        value: Any = None,
        metrics_dict: Mapping[str, Any] | None = None,
    ) -> None:
        for key, each in (metrics_dict or {}).items():
            self._batch_values[key] = self._to_single_value(each)
        if name:
            self._batch_values[name] = self._to_single_value(value)

    def begin_epoch(self) -> None:
        self.epoch_values = defaultdict(dict)

    def begin_loader(self, name: str) -> None:
        self._current_loader_name = name
        self._meters = defaultdict(AverageValueMeter)

    def begin_batch(self) -> None:
        self._batch_values = {}

    def end_batch(self) -> None:
        meters, values = self._meters, self._batch_values
        if self._batch_consistant_metrics and meters and meters.keys() != values.keys():
            raise UsageError(
                f"the metrics {sorted(meters.keys() ^ values.keys())} are not on every batch",
                fix="set `batch_consistant_metrics: False` to average each over its own batches",
            )
        for name, value in values.items():
            meters[name].add(value)

    def publish_means(self) -> None:
        means = means_of_all_ranks(self._meters)
        if means:
            self.epoch_values[self._current_loader_name].update(means)

    def end_loader(self) -> None:
        self.publish_means()
        self._current_loader_name = None

    def end_epoch_train(self) -> None:
        score = self.main_metric_value
        self.valid_values = self.epoch_values[self._valid_loader]
        self.is_best = bool(beats(score, self.best_main_metric_value, self._minimize))
        if self.is_best:
            self.best_main_metric_value = score
