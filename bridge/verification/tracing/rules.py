"""What the legacy project decides by. This only aims the scenarios: a rule that is missed makes
them less sharp, and none of it is compared."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.descriptions import Description, Watch, description_of
from bridge.descriptions.components import MainMetric
from bridge.descriptions.decisions import BestWeights, Checkpoints, EarlyStop, TrialReport
from bridge.descriptions.flow import Group, LoaderPeriods, Wrapped
from bridge.descriptions.optimization import SchedulerStep
from bridge.runtime.components import members_of
from bridge.runtime.stage import Stage
from bridge.stepwise.stage import PipelineStage
from bridge.verification.trace import Rule

_USUAL = MainMetric(loader="valid", metric="loss", minimize=True)


def callbacks_of(stage: Stage) -> Iterator[Any]:
    """Those under control flow too, in place of their wrappers."""
    return (callback for callback, _ in _described(stage))


def _described(stage: Stage) -> Iterator[tuple[Any, Description | None]]:
    waiting = [(callback, description_of(callback)) for callback in stage.callbacks.values()]
    while waiting:
        callback, description = waiting.pop(0)
        if isinstance(description, Wrapped):
            waiting.insert(0, (description.callback, description.inner))
        elif isinstance(description, Group):
            waiting[:0] = ((member.callback, member.inner) for member in description.members)
        else:
            yield callback, description


def longest_period(stage: Stage) -> int:
    """The epochs that it takes for every loader to have run."""
    periodic = (found for _, found in _described(stage) if isinstance(found, LoaderPeriods))
    return max((period for found in periodic for period in found.periods.values()), default=1)


def rules_of(stage: Stage, trainer: Trainer) -> list[Rule]:
    if isinstance(stage, PipelineStage):
        return list(_rules_of_pipeline(stage))
    main = getattr(description_of(stage), "main_metric", None)
    found = [
        *(_rule_of(description, main or _USUAL, stage) for _, description in _described(stage)),
        *_rules_of_lightning_callbacks(trainer),
        main and Rule(*_watched(Watch(), main)),
    ]
    return [rule for rule in found if rule is not None]


def _watched(watch: Watch, main: MainMetric) -> tuple[str, bool]:
    """The metric, and whether less is better."""
    minimize = main.minimize if watch.minimize is None else watch.minimize
    return f"{watch.loader or main.loader}/{watch.metric or main.metric}", minimize is not False


def _rule_of(description: Description | None, main: MainMetric, stage: Stage) -> Rule | None:
    match description:
        case EarlyStop(watch=watch, patience=patience, min_delta=margin):
            return Rule(*_watched(watch, main), margin, patience=patience, stops=True)
        case SchedulerStep(watch=watch, scheduler_key=key):
            given = stage.scheduler
            scheduler = given.get(key) if isinstance(given, Mapping) and key else given
            return _rule_of_plateau(members_of(scheduler), _watched(watch, main)[0])
        case Checkpoints(watch=Watch() as watch) | BestWeights(watch=watch):
            return Rule(*_watched(watch, main))
        case TrialReport(watch=watch):
            return Rule(*_watched(watch, main))
    return None


def _rule_of_plateau(schedulers: list[Any], metric: str) -> Rule | None:
    for plateau in schedulers:
        if isinstance(plateau, ReduceLROnPlateau):
            minimize, is_relative = plateau.mode == "min", plateau.threshold_mode == "rel"
            return Rule(metric, minimize, plateau.threshold, is_relative, plateau.patience + 1)
    return None


def _rules_of_pipeline(stage: PipelineStage) -> Iterator[Rule]:
    patience, scheduler, _ = stage.endings
    name = "reward" if "reward" in stage.epoch_metrics["valid"] else patience.val_mode
    metric, minimize = f"valid/{name}", patience.val_mode == "loss"
    if math.isfinite(patience.limit):
        yield Rule(metric, minimize, 0.0, patience=math.ceil(patience.limit), stops=True)
    yield from filter(None, [_rule_of_plateau([scheduler], metric)])


def _rules_of_lightning_callbacks(trainer: Trainer) -> Iterator[Rule]:
    for callback in (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks):
        if isinstance(callback, EarlyStopping):
            margin = abs(callback.min_delta)
            yield Rule(
                callback.monitor,
                callback.mode == "min",
                margin,
                patience=callback.patience,
                stops=True,
            )
        elif isinstance(callback, ModelCheckpoint) and callback.monitor:
            yield Rule(callback.monitor, callback.mode == "min")
