"""The callbacks that every run has: means, the best epoch, timers and errors."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks.ranking import beats, worst_score
from bridge.callbacks.timing import EPS as EPS
from bridge.callbacks.timing import Timing
from bridge.descriptions.decisions import Averaging, Observer, Validation
from bridge.generations.v20.callback import Callback, CallbackOrder, release_order
from bridge.generations.v20.release import quirks
from bridge.generations.v20.served import served
from bridge.generations.v20.state import StageFields, metrics_of
from bridge.generations.v20.view import View
from bridge.metrics.numbers import as_floats
from bridge.metrics.pooling import means_of_all_ranks


class MetricManagerCallback(Stateful, Callback):
    """Turns batch metrics into floats, and their means into loader and epoch metrics."""

    _state_keys = keys("meters")

    def __init__(self) -> None:
        super().__init__(release_order("logging") - 1)
        self.meters: Any = None

    def describe(self) -> Observer:
        return Averaging(role="logging")

    @staticmethod
    def to_single_value(value: Any) -> float:
        return float(value.item() if hasattr(value, "item") else value)

    _to_single_value = to_single_value

    @staticmethod
    def _process_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
        return as_floats(metrics)

    def on_epoch_start(self, runner: StageFields) -> None:
        runner.epoch_metrics = defaultdict(None)

    def on_loader_start(self, runner: StageFields) -> None:
        runner.loader_metrics = defaultdict(None)
        self.meters = defaultdict(served("tools.meters", "AverageValueMeter"))

    def on_batch_start(self, runner: StageFields) -> None:
        runner.batch_metrics = {}

    def on_batch_end(self, runner: StageFields) -> None:
        runner.batch_metrics = self._process_metrics(runner.batch_metrics)
        weight = [runner.batch_size] if quirks().counts_real_samples else []
        for name, value in runner.batch_metrics.items():
            self.meters[name].add(value, *weight)

    def on_loader_end(self, runner: StageFields) -> None:
        weight = "n_samples" if quirks().counts_real_samples else "n"
        runner.loader_metrics.update(means_of_all_ranks(self.meters, weight))
        loader = View(runner).loader_name
        for name, value in runner.loader_metrics.items():
            runner.epoch_metrics[f"{loader}_{name}"] = value


class ValidationManagerCallback(Callback):
    """Sets `valid_metrics`, and `is_best_valid` if they are strictly the best of the stage."""

    _follows_validations = True

    def __init__(self) -> None:
        super().__init__(CallbackOrder.validation)

    def describe(self) -> Observer:
        return Validation(role="logging")

    def on_epoch_start(self, runner: StageFields) -> None:
        runner.valid_metrics, runner.is_best_valid = defaultdict(None), False

    def on_epoch_end(self, runner: StageFields) -> None:
        run = View(runner)
        if run.is_inference:
            return
        if run.is_left_out():
            runner.valid_metrics, runner.is_best_valid = defaultdict(None), False
            return
        runner.valid_metrics = metrics_of(runner.epoch_metrics, runner.valid_loader)
        score = run.score(runner.main_metric)
        best = runner.best_valid_metrics.get(
            runner.main_metric, worst_score(runner.minimize_metric)
        )
        if beats(score, best, runner.minimize_metric) and run.has_validated():
            runner.is_best_valid, runner.best_valid_metrics = True, dict(runner.valid_metrics)


class TimerCallback(Timing, Callback):
    """Adds the seconds for the data, the model and both, and samples a second, to each batch."""


class ExceptionCallback(Callback):
    """Raises the run's exception again, unless `need_exception_reraise` has been cleared."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.external + 1)

    def describe(self) -> Observer:
        return Observer(role="errors")

    def on_exception(self, runner: StageFields) -> None:
        if runner.exception is not None and runner.need_exception_reraise:
            raise runner.exception
