"""Comparing epochs: which checkpoints to keep, and when to stop."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from bridge.base.state import Stateful, keys
from bridge.descriptions import Watch
from bridge.descriptions.decisions import EarlyStop
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.comparison import MetricHandler

NO_BEST_TO_LOAD = (
    "the metric was NaN in every epoch, or none was validated, so none is the best: "
    "the last weights stay"
)
_COSTS = "loss|error|mse|rmse|mae|perplexity"
_SCORES = "accuracy|acc|auc|dice|iou|trevsky|f1|precision|recall|hitrate|map|mrr|ndcg|cmc|r2squared"
_BEST = ("best", "best_full")
_Entry = TypeVar("_Entry")


def can_be_best(score: float) -> bool:
    return not math.isnan(score)


def worst_score(minimize: bool) -> float:
    """What stands in for the score of an epoch without validation."""
    return math.inf if minimize else -math.inf


def is_scored(score: float, minimize: bool) -> bool:
    return can_be_best(score) and score != worst_score(minimize)


def is_minimized(metric: str) -> bool:
    """For a checkpoint callback that was not told. A name that does not say is refused."""
    for words, minimize in (_COSTS, True), (_SCORES, False):
        if re.search(f"(?<![a-z])({words})(?![a-z])", metric.lower()):
            notify(
                f"checkpoints are ranked by the {'lowest' if minimize else 'highest'} `{metric}`; "
                "without `minimize`, Catalyst kept other epochs"
            )
            return minimize
    raise UsageError(
        f"checkpoints cannot be ranked by `{metric}` without knowing whether lower is better",
        fix="set `minimize` on the CheckpointCallback, or `minimize_valid_metric` in `train`",
    )


def without_best(sources: Any) -> Any:
    """What is left to load, of a name or a mapping of names, when no epoch was the best."""
    names = sources.values() if isinstance(sources, Mapping) else [sources]
    if not any(name in _BEST for name in names):
        return sources
    notify(NO_BEST_TO_LOAD)
    if isinstance(sources, Mapping):
        return {part: name for part, name in sources.items() if name not in _BEST}
    return None


def beats(score: float, best: float | None, minimize: bool) -> bool:
    """Strictly better. NaN beats nothing, and any number beats it."""
    if math.isnan(score):
        return False
    return best is None or math.isnan(best) or (score < best if minimize else score > best)


def rerank(
    entries: list[_Entry], score_of: Callable[[_Entry], float], minimize: bool, keep: int
) -> list[_Entry]:
    """Sort best first, in place, and cut to `keep`. Returns what was cut. Ties keep their order."""

    def badness(entry: _Entry) -> tuple[bool, float]:
        score = score_of(entry)
        return (True, 0.0) if math.isnan(score) else (False, score if minimize else -score)

    entries.sort(key=badness)
    dropped = entries[keep:]
    del entries[keep:]
    return dropped


def progress_test(minimize: bool, min_delta: float) -> MetricHandler:
    """The test of a score against the best."""
    return MetricHandler(minimize, min_delta)


def describe_stop(
    test: Any, patience: int, loader: str | None, metric: str, first_can_be_bad: bool = False
) -> EarlyStop:
    """`test` is the callback's `progress_test`."""
    return EarlyStop(
        watch=Watch(loader=loader, metric=metric, minimize=test.minimize),
        patience=patience,
        min_delta=test.min_delta,
        first_is_bad=first_can_be_bad and test.min_delta > 0,
    )


class BestScore(Stateful):
    """Mixin: remembers the best score, as `is_better` judges it."""

    _state_keys = keys("best_score")
    is_better: Callable[[float, float], bool]
    best_score: float | None = None

    def _record_score(self, score: float, first_can_be_bad: bool = False) -> bool:
        """Whether this epoch counts as progress. NaN never does, not even as the first score."""
        if not can_be_best(score):
            return False
        if self.best_score is None:
            self.best_score = score
            return not first_can_be_bad or self.is_better(score, score)
        improved = self.is_better(score, self.best_score)
        if improved:
            self.best_score = score
        return improved
