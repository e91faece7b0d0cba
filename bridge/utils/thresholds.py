"""Searches for the decision thresholds that maximise `objective(labels, predictions)`.

Each search gives the objective's value and the thresholds. Of equally good ones the lowest wins.
"""

import enum
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy import ndarray

from bridge.base.extras import require

METRIC_FN = Callable[[ndarray, ndarray], float]
Found = tuple[Any, Any]


class ThresholdMode(str, enum.Enum):
    NOOP = noop = "noop"
    MULTILABEL = multilabel = "multilabel"
    MULTICLASS = multiclass = "multiclass"


def _multilabel_score(scores: ndarray, labels: ndarray, cuts: Any, objective: METRIC_FN) -> float:
    return objective(labels, (scores > np.asarray(cuts)).astype(np.int32))


def _multiclass_score(scores: ndarray, labels: ndarray, cuts: Any, objective: METRIC_FN) -> float:
    return objective(labels, np.where(scores < np.asarray(cuts), 0, scores).argmax(axis=1))


def _grid(scores: ndarray, size: int) -> ndarray:
    return np.linspace(scores.min(), scores.max(), size)


def _best(candidates: Iterable[Found], default: Found) -> Found:
    return max([default, *candidates], key=lambda found: found[0])


def _per_class(search: Callable[..., Found], scores: ndarray, labels: ndarray, *rest: Any) -> Found:
    found = [
        search(scores[:, column], labels[:, column], *rest) for column in range(labels.shape[1])
    ]
    return [value for value, _ in found], [cut for _, cut in found]


def get_baseline_thresholds(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    """Score the threshold 0.5 for every class."""
    halves = [0.5] * scores.shape[1]
    return _multilabel_score(scores, labels, halves, objective), halves


def get_binary_threshold(
    scores: ndarray, labels: ndarray, objective: METRIC_FN, num_thresholds: int = 100
) -> Found:
    """Return the best of evenly spaced thresholds; 1.0 if the best value is 0."""
    cuts = _grid(scores, num_thresholds)
    predictions = ((scores >= cut).astype(np.int32) for cut in cuts)
    values = [objective(labels, predicted) if predicted.any() else 0.0 for predicted in predictions]
    best = int(np.argmax(values))
    return (0.0, 1.0) if values[best] == 0 else (values[best], cuts[best])


def _best_seen_score(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    return _best(((objective(labels, scores >= cut), cut) for cut in np.unique(scores)), (0.0, 0.0))


def get_multiclass_thresholds(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    """Return for each class of one-hot labels, the best of the scores that occur."""
    return _per_class(_best_seen_score, scores, labels, objective)


def get_multilabel_thresholds(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    """Run `get_binary_threshold` for each class."""
    return _per_class(get_binary_threshold, scores, labels, objective)


def get_binary_threshold_cv(
    scores: ndarray,
    labels: ndarray,
    objective: METRIC_FN,
    num_splits: int = 5,
    num_repeats: int = 1,
    random_state: int = 42,
) -> Found:
    """Return the mean held-out value and the mean threshold over stratified folds."""
    folds = require("sklearn.model_selection", "cross-validation").RepeatedStratifiedKFold(
        n_splits=num_splits, n_repeats=num_repeats, random_state=random_state
    )
    values, cuts = [], []
    for seen, held_out in folds.split(labels, labels):
        cuts.append(get_binary_threshold(scores[seen], labels[seen], objective)[1])
        values.append(objective(labels[held_out], (scores[held_out] >= cuts[-1]).astype(np.int32)))
    return np.mean(values), np.mean(cuts)


def get_multilabel_thresholds_cv(
    scores: ndarray,
    labels: ndarray,
    objective: METRIC_FN,
    num_splits: int = 5,
    num_repeats: int = 1,
    random_state: int = 42,
) -> Found:
    """Run `get_binary_threshold_cv` for each class."""
    options = (objective, num_splits, num_repeats, random_state)
    return _per_class(get_binary_threshold_cv, scores, labels, *options)


def get_thresholds_greedy(
    scores: ndarray,
    labels: ndarray,
    score_fn: Callable[..., float],
    num_iterations: int = 100,
    num_thresholds: int = 100,
    thresholds: Any = None,
    patience: int = 3,
    atol: float = 0.01,
) -> Found:
    """Tune one class at a time, until the last `patience` rounds gain less than `atol`."""
    cuts = [0.5] * scores.shape[1] if thresholds is None else list(thresholds)
    value = score_fn(scores, labels, cuts)
    history: list[float] = []
    for _ in range(num_iterations):
        for index, column in enumerate(scores.T):
            trials = (
                [*cuts[:index], cut, *cuts[index + 1 :]] for cut in _grid(column, num_thresholds)
            )
            scored = ((score_fn(scores, labels, trial), trial) for trial in trials)
            value, cuts = _best(scored, (value, cuts))
        history.append(value)
        if len(history) >= patience and value < history[-patience] + atol:
            break
    return value, cuts


def get_multilabel_thresholds_greedy(
    scores: ndarray,
    labels: ndarray,
    objective: METRIC_FN,
    num_iterations: int = 100,
    num_thresholds: int = 100,
    thresholds: Any = None,
    patience: int = 3,
    atol: float = 0.01,
) -> Found:
    """Search greedily, predicting every class that is above its threshold."""
    score = functools.partial(_multilabel_score, objective=objective)
    options = (num_iterations, num_thresholds, thresholds, patience, atol)
    return get_thresholds_greedy(scores, labels, score, *options)


def get_multiclass_thresholds_greedy(
    scores: ndarray,
    labels: ndarray,
    objective: METRIC_FN,
    num_iterations: int = 100,
    num_thresholds: int = 100,
    thresholds: Any = None,
    patience: int = 3,
    atol: float = 0.01,
) -> Found:
    """Search greedily, predicting the best class among those that reach their threshold."""
    score = functools.partial(_multiclass_score, objective=objective)
    options = (num_iterations, num_thresholds, thresholds, patience, atol)
    return get_thresholds_greedy(scores, labels, score, *options)


def _starting_points(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> list[Any]:
    return [
        get_baseline_thresholds(scores, labels, objective)[1],
        get_multiclass_thresholds(scores, labels, objective)[1],
        [get_binary_threshold(scores, labels, objective)[1]] * scores.shape[1],
        get_multilabel_thresholds(scores, labels, objective)[1],
    ]


def get_best_multilabel_thresholds(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    """Return the best of greedy searches that start from each simpler search's result."""
    search = functools.partial(get_multilabel_thresholds_greedy, scores, labels, objective)
    starts = _starting_points(scores, labels, objective)
    return _best((search(thresholds=start) for start in starts), (0.0, []))


def get_best_multiclass_thresholds(scores: ndarray, labels: ndarray, objective: METRIC_FN) -> Found:
    """Like `get_best_multilabel_thresholds`, for labels that are class indices."""
    search = functools.partial(get_multiclass_thresholds_greedy, scores, labels, objective)
    starts = _starting_points(scores, np.eye(scores.shape[1])[labels], objective)
    return _best((search(thresholds=start) for start in starts), (0.0, []))
