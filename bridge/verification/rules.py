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
        *(_rule_of(it, stage) for it in callbacks_of(stage)),
        *_rules_of_lightning_callbacks(trainer),
    ]
    if main := getattr(stage.state, "main_metric", None):
        found.append(Rule(f"{stage.state.valid_loader}/{main}", bool(stage.state.minimize_metric)))
    return [rule for rule in found if rule is not None]


def _rule_of(callback: Any, stage: Stage) -> Rule | None:
    own = vars(callback)
    loader = own.get("loader_key") or getattr(stage.state, "valid_loader", None)
    name = next((own[it] for it in _METRIC_NAMES if isinstance(own.get(it), str)), None)
    metric, test = f"{loader}/{name}", own.get("is_better")
    if "scheduler_key" in own:
        schedulers = stage.scheduler
        it = schedulers.get(own["scheduler_key"]) if isinstance(schedulers, Mapping) else schedulers
        if not isinstance(it, ReduceLROnPlateau):
            return None
        is_relative = it.threshold_mode == "rel"
        return Rule(metric, it.mode == "min", it.threshold, is_relative, it.patience + 1)
    if isinstance(test, MetricHandler) and isinstance(own.get("patience"), int):
        return Rule(metric, test.minimize, test.min_delta, patience=own["patience"], stops=True)
    minimize = own.get("minimize", own.get("_minimize"))
    return Rule(metric, minimize) if name and isinstance(minimize, bool) else None


def _rules_of_lightning_callbacks(trainer: Trainer) -> Iterator[Rule]:
    for it in (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks):
        if isinstance(it, EarlyStopping):
            margin = abs(it.min_delta)
            yield Rule(it.monitor, it.mode == "min", margin, patience=it.patience, stops=True)
        elif isinstance(it, ModelCheckpoint) and it.monitor:
            yield Rule(it.monitor, it.mode == "min")
