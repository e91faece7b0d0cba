"""Callbacks that act on whether an epoch made progress."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from bridge.base.lookup import loader_metric
from bridge.base.state import keys
from bridge.callbacks.flow import passes_over_epoch
from bridge.callbacks.ranking import BestScore, progress_test
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.runtime.loggers.console import say

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class IEpochMetricHandlerCallback(BestScore, Callback, ABC):
    """Calls one of two methods after each epoch, by whether a metric improved by `min_delta`."""

    def __init__(
        self, loader_key: str, metric_key: str, minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(CallbackOrder.External)
        self.loader_key, self.metric_key = loader_key, metric_key
        self.is_better = progress_test(minimize, min_delta)

    @abstractmethod
    def handle_score_is_better(self, runner: IRunner) -> None: ...

    @abstractmethod
    def handle_score_is_not_better(self, runner: IRunner) -> None: ...

    def on_experiment_start(self, runner: IRunner) -> None:
        self.best_score = None

    def on_epoch_end(self, runner: IRunner) -> None:
        if passes_over_epoch(self, runner):
            return
        score = loader_metric(runner.epoch_metrics, self.loader_key, self.metric_key)
        if self._record_score(score):
            self.handle_score_is_better(runner=runner)
        else:
            self.handle_score_is_not_better(runner=runner)


class EarlyStoppingCallback(IEpochMetricHandlerCallback):
    """Stops after `patience` validations in a row without progress."""

    _state_keys = keys("num_no_improvement_epochs")
    _follows_validations = True

    def __init__(
        self,
        patience: int,
        loader_key: str,
        metric_key: str,
        minimize: bool,
        min_delta: float = 1e-6,
    ) -> None:
        super().__init__(loader_key, metric_key, minimize, min_delta)
        self.patience = patience
        self.num_no_improvement_epochs = 0

    def on_experiment_start(self, runner: IRunner) -> None:
        super().on_experiment_start(runner)
        self.num_no_improvement_epochs = 0

    def handle_score_is_better(self, runner: IRunner) -> None:
        self.num_no_improvement_epochs = 0

    def handle_score_is_not_better(self, runner: IRunner) -> None:
        self.num_no_improvement_epochs += 1
        if self.num_no_improvement_epochs >= self.patience:
            say(f"Early stop after epoch {self._steps_taken(runner, 'epoch')}")
            runner.need_early_stop = True
