"""Early stopping."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bridge.callbacks.lookup import pick
from bridge.callbacks.ranking import BestScore, progress_test
from bridge.faces.v19.callback import Callback, CallbackOrder
from bridge.faces.v19.release import quirks
from bridge.runtime.console import say

if TYPE_CHECKING:
    from bridge.faces.v19.state import RunnerState


class EarlyStoppingCallback(BestScore, Callback):
    """Ends the stage after `patience` epochs in a row without progress on the validation loader."""

    _follows_validations = True

    def __init__(
        self, patience: int, metric: str = "loss", minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(CallbackOrder.External)
        self.patience, self.metric = patience, metric
        self.num_bad_epochs = 0
        self.is_better = progress_test(minimize, min_delta, quirks().maximising_tolerates_drop)

    def on_epoch_end(self, state: RunnerState) -> None:
        if state.stage.startswith("infer"):
            return
        score = pick(state.metrics.valid_values, self.metric, "validation metric")
        improved = self._record_score(score, quirks().first_epoch_can_be_bad)
        self.num_bad_epochs = 0 if improved else self.num_bad_epochs + 1
        if self.num_bad_epochs >= self.patience:
            say(f"Early stop after epoch {state.stage_epoch_log}")
            state.early_stop = True
