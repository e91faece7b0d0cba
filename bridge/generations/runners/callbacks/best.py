"""`train(load_best_on_end=True)` where no default checkpoint callback is there to do it."""

import copy
from collections.abc import Iterable
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks.packing import load_weights, pack_checkpoint
from bridge.callbacks.ranking import NO_BEST_TO_LOAD, beats, is_minimized, is_scored
from bridge.descriptions import Watch
from bridge.descriptions.decisions import BestWeights
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState
from bridge.notices import notify

Ranking = tuple[str | None, str, bool]


class KeepingBest(Stateful, RunnerCallback):
    """Ends a stage on its best epoch's weights, which it holds in memory."""

    _state_keys = keys(best_score="_best_score", weights="_weights")
    _follows_validations = True
    _default_order: int

    def __init__(self, loader_key: str | None, metric_key: str, minimize: bool) -> None:
        super().__init__(self._default_order)
        self._watched = loader_key, metric_key
        self._minimize = minimize
        self._best_score: float | None = None
        self._weights: dict[str, Any] | None = None

    def describe(self) -> BestWeights:
        loader, metric = self._watched
        return BestWeights(watch=Watch(loader=loader, metric=metric, minimize=self._minimize))

    def on_epoch_end(self, runner: RunnerState) -> None:
        loader, metric = self._watched
        score = self._run_view(runner).score_or_worst(metric, loader, self._minimize)
        if is_scored(score, self._minimize) and beats(score, self._best_score, self._minimize):
            self._best_score = score
            self._weights = copy.deepcopy(pack_checkpoint(model=runner.model))

    def _load_best(self, runner: RunnerState) -> None:
        if self._weights is not None:
            load_weights(self._weights, runner.model)
        elif self._run_view(runner).epoch:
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
