"""Checks the loaders and metrics that checkpoints, early stopping and schedulers monitor."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from bridge.base.lookup import UnknownNameError, unknown_name
from bridge.config.config import Config, KeyPath
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.own_code import OwnCode, is_library
from bridge.config.sections import Section, value_at
from bridge.config.values import Fault
from bridge.notices import notify

_BESIDE_LOADERS = "_epoch_"
_LOADER_KEYS = ("valid_loader", "loader_key", "valid_loader_key")
_METRIC_KEYS = (
    *("main_metric", "valid_metric", "metric", "metric_key", "valid_metric_key"),
    *("reduce_metric", "reduced_metric"),
)
_WATCHERS = ("Checkpoint", "Stopping", "Scheduler", "Pruning", "Optimizer", "Backward")


class _Runner(Protocol):
    """What is read here of a runner of 21.x or 22.x."""

    @property
    def callbacks(self) -> Mapping[Any, Any]: ...

    @property
    def loaders(self) -> Mapping[str, Any]: ...


def check_listed_loaders(
    inspection: Inspection,
    callbacks: Iterable[Section],
    loaders: Collection[Any],
    is_infer: bool = False,
) -> None:
    """Check `loader_key`s in a stage whose loaders the config lists. Inference saves nothing."""
    for callback in callbacks:
        given = callback.data
        module, _, name = str(given.get("_target_")).rpartition(".")
        saves = name == "CheckpointCallback" and given.get("metric_key") and not is_infer
        decides = saves or name == "EarlyStoppingCallback"
        if decides and (not module or is_library(module)) and "_wrapper" not in given:
            check_listed_loader(inspection, callback, "loader_key", loaders)


def check_listed_loader(
    inspection: Inspection, section: Section, key: str, loaders: Collection[Any]
) -> None:
    name = section.data.get(key)
    if isinstance(name, str) and name not in (*loaders, _BESIDE_LOADERS):
        error = unknown_name(name, loaders, "loader")
        fault = Fault(error.problem, error.fix or "", not inspection.code.may_add_loaders)
        inspection.add(section.where(key), fault)


def check_built_loaders(runner: _Runner) -> None:
    """Check the callbacks' `loader_key`s before a stage's first batch, from 21.x on."""
    callbacks = list(runner.callbacks.values())
    for callback in callbacks:
        name = getattr(callback, "loader_key", None)
        decides = getattr(callback, "_follows_validations", False) and is_library(
            callback.__module__
        )
        is_ranked = getattr(callback, "_is_ranked", True) and getattr(callback, "metric_key", None)
        if getattr(runner, "is_infer_stage", False) and "Checkpoint" in type(callback).__name__:
            continue
        if decides and is_ranked and name not in (*runner.loaders, _BESIDE_LOADERS, None):
            error = unknown_name(name, runner.loaders, "loader")
            if not OwnCode(map(type, [runner, *callbacks])).may_add_loaders:
                raise error
            notify(f"{error}\n  {type(callback).__name__} fails unless your code adds it")


def locate_name(config: Config, error: UnknownNameError, stage: KeyPath) -> str | None:
    """Return the line that asks for the name, preferring monitoring callbacks and this stage."""
    if not error.what.endswith(("loader", "metric")):
        return None
    keys = _LOADER_KEYS if error.what.endswith("loader") else _METRIC_KEYS
    found: list[tuple[bool, bool, int, KeyPath]] = []
    for path, mapping in config.mappings():
        component = str(mapping.get("callback") or mapping.get("_target_") or "")
        watches = not component or any(word in component for word in _WATCHERS)
        is_own = bool(stage) and path[: len(stage)] == stage
        is_shared = not path[1:] or str(path[1]).endswith("_params")
        for key in keys:
            if key in mapping and mapping[key] == error.key and (is_own or is_shared or not stage):
                found.append((not watches, not is_own, len(found), (*path, key)))
    if found:
        return config.locate(min(found)[-1])
    return config.locate(stage) if stage and value_at(config.data, stage) is not None else None
