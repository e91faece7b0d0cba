"""`train(load_best_on_end=True)` where no default checkpoint callback is there to do it."""

import copy
from collections.abc import Iterable
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks.packing import load_weights, pack_checkpoint
from bridge.callbacks.ranking import NO_BEST_TO_LOAD, beats, is_minimized, is_scored
from bridge.callbacks.savers import score_of_epoch
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.notices import notify

Ranking = tuple[str | None, str, bool]


class BestWeightsKeeper(Stateful, Callback):
    """Ends a run on its best epoch's weights, which it holds in memory."""

    _state_keys = keys(best_score="_best_score", weights="_weights")
    _follows_validations = True

    def __init__(self, loader_key: str | None, metric_key: str, minimize: bool) -> None:
        super().__init__(CallbackOrder.Checkpoint)
        self._watched = loader_key, metric_key
        self._minimize = minimize
        self._best_score: float | None = None
        self._weights: dict[str, Any] | None = None

    def on_epoch_end(self, runner: Any) -> None:
        score = score_of_epoch(runner, *self._watched, self._minimize)
        if is_scored(score, self._minimize) and beats(score, self._best_score, self._minimize):
            self._best_score = score
            self._weights = copy.deepcopy(pack_checkpoint(model=runner.model))

    def on_experiment_end(self, runner: Any) -> None:
        if self._weights is not None:
            load_weights(self._weights, runner.model)
        elif self._steps_taken(runner, "epoch"):
            notify(NO_BEST_TO_LOAD)


def ranking_to_load_by(
    loader: str | None, metric: str | None, minimize: bool | None, of_savers: Iterable[Ranking]
) -> Ranking | None:
    """That of `train` if it is complete, or else that of the first checkpoint callback."""
    ranking = next(iter(of_savers), None)
    if metric is not None and (minimize is not None or ranking is None):
        ranking = loader or "valid", metric, is_minimized(metric) if minimize is None else minimize
    if ranking is None:
        notify("`load_best_on_end` has no `valid_metric` to go by, so the last weights stay")
    else:
        notify("`load_best_on_end` loads the best epoch; here Catalyst left the last one's weights")
    return ranking
