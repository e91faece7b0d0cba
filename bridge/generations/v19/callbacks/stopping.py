"""Early stopping."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bridge.base.lookup import pick
from bridge.base.state import keys
from bridge.callbacks.ranking import BestScore, progress_test
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.callbacks.cautions import warn_of_bad_first_epoch
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.runtime.loggers.console import say

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class Patience(BestScore):
    """Mixin: counts the scores in a row without progress, afresh in each stage."""

    _state_keys = keys(
        "num_bad_epochs", has_begun="_has_begun", counts_first_epoch="_counts_first_epoch"
    )
    patience: int
    num_bad_epochs: int
    _has_begun = False
    _counts_first_epoch = False
    """Whether the first epoch is among the bad ones that are counted."""

    def _begin_counting(self) -> None:
        if self._has_begun:  # before its first stage, a best score is one that the user has set
            self.best_score, self.num_bad_epochs = None, 0
        self._has_begun = True

    def _runs_out(self, score: float, first_can_be_bad: bool) -> bool:
        had_score = self.best_score is not None
        if self._record_score(score, first_can_be_bad):
            self.num_bad_epochs, self._counts_first_epoch = 0, False
        else:
            self.num_bad_epochs += 1
            self._counts_first_epoch |= not had_score and self.best_score is not None
        if self.num_bad_epochs < self.patience:
            return False
        if self._counts_first_epoch:
            warn_of_bad_first_epoch(self.patience)
        return True


class EarlyStoppingCallback(Patience, Callback):
    """Ends the stage after `patience` epochs in a row without progress on the validation loader."""

    _follows_validations = True

    def __init__(
        self, patience: int, metric: str = "loss", minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(CallbackOrder.External)
        self.patience, self.metric = patience, metric
        self.num_bad_epochs = 0
        self.is_better = progress_test(minimize, min_delta, quirks().maximising_tolerates_drop)
        if quirks().maximising_tolerates_drop and not minimize:
            notify(
                f"as in this Catalyst, early stopping takes a `{metric}` that stays flat, or drops "
                "by less than `min_delta`, for progress"
            )

    def on_stage_start(self, state: RunnerState) -> None:
        self._begin_counting()

    def on_epoch_end(self, state: RunnerState) -> None:
        if state.stage.startswith("infer"):
            return
        score = pick(state.metrics.valid_values, self.metric, "validation metric")
        if self._runs_out(score, quirks().first_epoch_can_be_bad):
            say(f"Early stop after epoch {state.stage_epoch_log}")
            state.early_stop = True
