"""`state.metrics` of 19.x: batch values, their means over a loader, and the best epoch."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import loader_metric
from bridge.base.state import Stateful, keys
from bridge.callbacks.ranking import beats
from bridge.errors import UsageError
from bridge.metrics.meters import AverageValueMeter
from bridge.metrics.numbers import as_floats
from bridge.metrics.pooling import means_of_all_ranks


class MetricManager(Stateful):
    """A loader's metric is the plain mean of its batch values, whatever the batches' sizes."""

    _state_keys = keys(
        "epoch_values valid_values is_best best_main_metric_value",
        batch_values="_batch_values",
        meters="_meters",
        names="_names",
        current_loader_name="_current_loader_name",
    )
    _awaits_validation = False
    """An epoch has begun, and its validation loader has not."""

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
        self._awaits_validation = False
        self._names: Any = None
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
        return as_floats({"value": value})["value"]

    def add_batch_value(
        self,
        name: str | None = None,
        value: Any = None,
        metrics_dict: Mapping[str, Any] | None = None,
    ) -> None:
        if metrics_dict:
            self._batch_values.update(as_floats(metrics_dict))
        if name:
            self._batch_values.update(as_floats({name: value}))

    def begin_epoch(self) -> None:
        self.epoch_values = defaultdict(dict)
        self._awaits_validation = True

    def begin_loader(self, name: str) -> None:
        self._current_loader_name = name
        self._meters, self._names = defaultdict(AverageValueMeter), None
        if name == self._valid_loader:
            self._awaits_validation = False

    def begin_batch(self) -> None:
        self._batch_values = {}

    def end_batch(self) -> None:
        names, values = self._names, self._batch_values
        if self._batch_consistant_metrics and names and names != values.keys():
            raise UsageError(
                f"the metrics {sorted(names ^ values.keys())} are not on every batch",
                fix="set `batch_consistant_metrics: False` to average each over its own batches",
            )
        self._names = names or set(values)
        for name, value in values.items():
            self._meters[name].add(value)

    def publish_means(self) -> None:
        means = means_of_all_ranks(self._meters)
        if means:
            self.epoch_values[self._current_loader_name].update(means)

    def end_loader(self) -> None:
        self.publish_means()
        self._current_loader_name = None

    def end_epoch_train(self) -> None:
        """An epoch whose validation the Trainer left out has no score, and is not the best."""
        was_skipped, self._awaits_validation = self._awaits_validation, False
        if was_skipped and not self.epoch_values.get(self._valid_loader):
            self.valid_values, self.is_best = {}, False
            return
        score = self.main_metric_value
        self.valid_values = self.epoch_values[self._valid_loader]
        self.is_best = bool(beats(score, self.best_main_metric_value, self._minimize))
        if self.is_best:
            self.best_main_metric_value = score
