"""What the legacy project decides by. This only aims the scenarios: a rule that is missed makes
them less sharp, and none of it is compared."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.runtime.stage import Stage
from bridge.utils.comparison import MetricHandler
from bridge.verification.trace import Rule

_METRIC_NAMES = ("metric", "metric_key", "reduce_metric", "reduced_metric")


def callbacks_of(stage: Stage) -> Iterator[Any]:
    for callback in stage.callbacks.values():
        while (inner := vars(callback).get("callback")) is not None:  # under control flow
            callback = inner
        yield callback


def rules_of(stage: Stage, trainer: Trainer) -> list[Rule]:
    found = [
        *(_rule_of(callback, stage) for callback in callbacks_of(stage)),
        *_rules_of_lightning_callbacks(trainer),
    ]
    if main := getattr(stage.state, "main_metric", None):
        found.append(Rule(f"{stage.state.valid_loader}/{main}", bool(stage.state.minimize_metric)))
    return [rule for rule in found if rule is not None]


def _rule_of(callback: Any, stage: Stage) -> Rule | None:
    own = vars(callback)
    loader = own.get("loader_key") or getattr(stage.state, "valid_loader", None)
    name = next((own[key] for key in _METRIC_NAMES if isinstance(own.get(key), str)), None)
    metric, test = f"{loader}/{name}", own.get("is_better")
    if "scheduler_key" in own:
        schedulers = stage.scheduler
        plateau = (
            schedulers.get(own["scheduler_key"]) if isinstance(schedulers, Mapping) else schedulers
        )
        if not isinstance(plateau, ReduceLROnPlateau):
            return None
        is_relative = plateau.threshold_mode == "rel"
        return Rule(
            metric, plateau.mode == "min", plateau.threshold, is_relative, plateau.patience + 1
        )
    if isinstance(test, MetricHandler) and isinstance(own.get("patience"), int):
        return Rule(metric, test.minimize, test.min_delta, patience=own["patience"], stops=True)
    minimize = own.get("minimize", own.get("_minimize"))
    return Rule(metric, minimize) if name and isinstance(minimize, bool) else None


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
