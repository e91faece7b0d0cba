"""Early stopping."""

from bridge.callbacks.ranking import progress_test
from bridge.generations.experiments.callbacks.stopping import EarlyStopping
from bridge.generations.v19.callback import Callback
from bridge.generations.v19.release import quirks
from bridge.notices import notify


class EarlyStoppingCallback(EarlyStopping, Callback):
    """Ends the stage after `patience` validations in a row without progress."""

    def __init__(
        self, patience: int, metric: str = "loss", minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(patience, metric, minimize, min_delta)
        if quirks().maximising_tolerates_drop and not minimize:
            self.is_better = progress_test(minimize, -min_delta)
            notify(
                f"as in this Catalyst, early stopping takes a `{metric}` that stays flat, or drops "
                "by less than `min_delta`, for progress"
            )
