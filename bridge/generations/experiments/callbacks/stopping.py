"""Early stopping."""

from dataclasses import replace

from bridge.base.state import keys
from bridge.callbacks.ranking import BestScore, describe_stop, progress_test
from bridge.descriptions.decisions import EarlyStop
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State
from bridge.notices import notify


class EarlyStopping(BestScore, ExperimentCallback):
    """Ends the stage after `patience` validations in a row without progress."""

    _state_keys = keys(
        "num_bad_epochs", has_begun="_has_begun", counts_first_epoch="_counts_first_epoch"
    )
    _follows_validations = True
    _has_begun = False
    _counts_first_epoch = False
    """Whether the first epoch is among the bad ones that are counted."""

    def __init__(
        self, patience: int, metric: str = "loss", minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(self._order_named("External"))
        self.patience, self.metric = patience, metric
        self.num_bad_epochs = 0
        self.is_better = progress_test(minimize, min_delta)

    def describe(self) -> EarlyStop:
        first_can_be_bad = self._release_quirks().first_epoch_can_be_bad
        stop = describe_stop(self.is_better, self.patience, None, self.metric, first_can_be_bad)
        # Without patience, even an epoch of progress ends the stage.
        return stop if self.patience > 0 else replace(stop, first_is_bad=True)

    def on_stage_start(self, state: State) -> None:
        if self._has_begun:  # before its first stage, a best score is one that the user has set
            self.best_score, self.num_bad_epochs = None, 0
        self._has_begun = True

    def on_epoch_end(self, state: State) -> None:
        run = self._run_view(state)
        if run.is_inference or not run.has_validated():
            return
        self.__count(run.score(self.metric))
        if self.num_bad_epochs >= self.patience:
            if self._counts_first_epoch:
                notify(
                    "as in this Catalyst, early stopping counts the first epoch as one without "
                    f"progress, so `patience={self.patience}` has ended the stage an epoch sooner "
                    "than it says"
                )
            run.stop_early()

    def __count(self, score: float) -> None:
        had_score = self.best_score is not None
        if self._record_score(score, self._release_quirks().first_epoch_can_be_bad):
            self.num_bad_epochs, self._counts_first_epoch = 0, False
        else:
            self.num_bad_epochs += 1
            self._counts_first_epoch |= not had_score and self.best_score is not None
