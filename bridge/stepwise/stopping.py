"""Which number of a validation counts, and when it has stopped improving."""

from collections.abc import Mapping
from dataclasses import dataclass

from bridge.callbacks.ranking import beats
from bridge.errors import UsageError
from bridge.notices import notify


@dataclass
class Patience:
    limit: float
    val_mode: str | None
    min_steps: int = 0
    min_validations: int = 0
    best: float | None = None
    misses: int = 0
    validations: int = 0

    def metric_of(self, log: Mapping[str, float]) -> float:
        self.val_mode = self.val_mode or ("score" if "reward" in log else "loss")
        key = "reward" if "reward" in log else self.val_mode
        if key not in log:
            raise UsageError(
                f"validation gave no number named `reward` or `{key}`, only {list(log)}",
                fix="return one of them from `validate`, or change `val_mode`",
            )
        if key == "reward" and self.val_mode == "loss":
            notify('val_mode="loss" takes a lower `reward` for better; "score" would maximise it')
        return log[key]

    def runs_out_at(self, metric: float, step: int) -> bool:
        """Count one more validation. True if training should stop."""
        if beats(metric, self.best, minimize=self.val_mode == "loss"):
            self.best, self.misses = metric, 0
        else:
            self.misses += 1
        self.validations += 1
        may_stop = step >= self.min_steps and self.validations >= self.min_validations
        return may_stop and self.misses >= self.limit
