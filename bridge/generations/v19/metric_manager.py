"""`state.metrics`: batch values, their means over a loader, and the best epoch."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import loader_metric
from bridge.base.state import Stateful, keys
from bridge.callbacks.ranking import beats
from bridge.errors import UsageError
from bridge.metrics.meters import AverageValueMeter
from bridge.metrics.pooling import means_of_all_ranks
from bridge.utils import unread


def _as_single_number(value: Any) -> Any:
    number = unread.unread_number(value)
    if number is None:
        raise UsageError(f"a batch metric must be a single number, not {value!r}")
    return number


def _add_to_meters(meters: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        meters[name].add(value if type(value) is float else unread.value_of(value))


class MetricManager(Stateful):
    """A loader's metric is the plain mean of its batch values, whatever the batches' sizes."""

    _state_keys = keys(
        "epoch_values valid_values is_best best_main_metric_value",
        batch_values="_batch_values",
        meters="_meters",
        names="_names",
        current_loader_name="_current_loader_name",
    )
    _meters: Any = unread.Settled()
    _is_watched = False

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
        self._meters = None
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
        return unread.value_of(_as_single_number(value))

    def add_batch_value(
        self,
        name: str | None = None,
        value: Any = None,
        metrics_dict: Mapping[str, Any] | None = None,
    ) -> None:
        for key, each in (metrics_dict or {}).items():
            self._batch_values[key] = each if type(each) is float else _as_single_number(each)
        if name:
            self._batch_values[name] = _as_single_number(value)
        if type(values := self._batch_values) is not unread.BatchValues:  # the user's own
            unread.put(values, values)

    def begin_epoch(self) -> None:
        self.epoch_values = defaultdict(dict)

    def begin_loader(self, name: str) -> None:
        self._current_loader_name = name
        vars(self)["_meters"], self._names = defaultdict(AverageValueMeter), None

    def begin_batch(self) -> None:
        self._batch_values = unread.BatchValues()

    def end_batch(self) -> None:
        names, values = self._names, dict(unread.as_they_are(self._batch_values))
        if self._batch_consistant_metrics and names and names != values.keys():
            raise UsageError(
                f"the metrics {sorted(names ^ values.keys())} are not on every batch",
                fix="set `batch_consistant_metrics: False` to average each over its own batches",
            )
        self._names = names or set(values)
        unread.when_read(_add_to_meters, vars(self)["_meters"], values)
        if self._is_watched or not unread.FIXED.issuperset(map(type, values.values())):
            unread.settle()

    def publish_means(self) -> None:
        unread.settle()
        means = means_of_all_ranks(vars(self)["_meters"])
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
