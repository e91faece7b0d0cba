"""Callbacks that act on whether a batch or an epoch made progress."""

from abc import ABC, abstractmethod

from bridge.base.lookup import pick
from bridge.callbacks.ranking import BestScore, progress_test
from bridge.generations.runners.callbacks.stopping import EarlyStopping, HandlingProgress
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.state import StagedRunnerState


class IBatchMetricHandlerCallback(BestScore, Callback, ABC):
    """Calls one of two methods after each batch, by whether it is the loader's best so far."""

    def __init__(self, metric_key: str, minimize: bool = True, min_delta: float = 1e-6) -> None:
        super().__init__(CallbackOrder.External)
        self.metric_key = metric_key
        self.is_better = progress_test(minimize, min_delta)

    @abstractmethod
    def handle_score_is_better(self, runner: StagedRunnerState) -> None: ...

    @abstractmethod
    def handle_score_is_not_better(self, runner: StagedRunnerState) -> None: ...

    def on_loader_start(self, runner: StagedRunnerState) -> None:
        self.best_score = None

    def on_batch_end(self, runner: StagedRunnerState) -> None:
        improved = self._record_score(pick(runner.batch_metrics, self.metric_key, "batch metric"))
        handle = self.handle_score_is_better if improved else self.handle_score_is_not_better
        handle(runner=runner)


class IEpochMetricHandlerCallback(HandlingProgress, Callback):
    """Calls one of two methods after each epoch, by whether it is the stage's best so far."""

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        self._begin_stage(runner)


class EarlyStoppingCallback(EarlyStopping, IEpochMetricHandlerCallback):
    """Ends the stage after `patience` validations in a row without progress."""

    def __init__(
        self,
        patience: int,
        loader_key: str,
        metric_key: str,
        minimize: bool = True,
        min_delta: float = 1e-6,
    ) -> None:
        super().__init__(patience, loader_key, metric_key, minimize, min_delta)
