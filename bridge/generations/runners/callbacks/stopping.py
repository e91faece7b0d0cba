"""Callbacks that act on whether an epoch made progress."""

from abc import ABC, abstractmethod

from bridge.base.state import keys
from bridge.callbacks.ranking import BestScore, describe_stop, progress_test
from bridge.descriptions.decisions import EarlyStop
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState


class HandlingProgress(BestScore, RunnerCallback, ABC):
    """Calls one of two methods after each epoch, by whether a metric improved by `min_delta`."""

    def __init__(
        self, loader_key: str, metric_key: str, minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(self._order_named("External"))
        self.loader_key, self.metric_key = loader_key, metric_key
        self.is_better = progress_test(minimize, min_delta)

    @abstractmethod
    def handle_score_is_better(self, runner: RunnerState) -> None: ...

    @abstractmethod
    def handle_score_is_not_better(self, runner: RunnerState) -> None: ...

    def _begin_stage(self, runner: RunnerState) -> None:
        self.best_score = None

    def on_epoch_end(self, runner: RunnerState) -> None:
        run = self._run_view(runner)
        if run.passes_over_epoch(self, self.loader_key):
            return
        if self._record_score(run.score(self.metric_key, self.loader_key)):
            self.handle_score_is_better(runner=runner)
        else:
            self.handle_score_is_not_better(runner=runner)


class EarlyStopping(HandlingProgress):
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

    def describe(self) -> EarlyStop:
        return describe_stop(self.is_better, self.patience, self.loader_key, self.metric_key)

    def _begin_stage(self, runner: RunnerState) -> None:
        super()._begin_stage(runner)
        self.num_no_improvement_epochs = 0

    def handle_score_is_better(self, runner: RunnerState) -> None:
        self.num_no_improvement_epochs = 0

    def handle_score_is_not_better(self, runner: RunnerState) -> None:
        self.num_no_improvement_epochs += 1
        if self.num_no_improvement_epochs >= self.patience:
            self._run_view(runner).stop_early()
