"""Lightning's loggers for W&B, MLflow and Comet, with the arguments that Catalyst's had."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bridge.base.introspection import is_ours
from bridge.descriptions.decisions import Observer
from bridge.migration.generating.values import Call, written_as
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.recipe import Recipe

ArgumentsOf = Callable[[Any], Mapping[str, Any]]
"""Gives the keywords that a tracker was made with, and for a runner its `monitoring_params`."""

_LOGGERS = "lightning.pytorch.loggers"
_OF_CURVES = {
    *("log_batch_metrics", "log_epoch_metrics", "log_on_batch_end", "log_on_epoch_end"),
    *("metric_names", "logging_frequency"),
}
"""These choose what Catalyst's loggers got, which the module now decides."""
_WANDB = {"project": "project", "name": "name", "id": "id", "dir": "save_dir"}
_MLFLOW = {"experiment": "experiment_name", "run": "run_name", "tracking_uri": "tracking_uri"}
_COMET = {
    "workspace": "workspace",
    "project_name": "project",
    "experiment_id": "experiment_key",
    "api_key": "api_key",
}


def trackers_in(recipe: Recipe) -> Iterator[tuple[str, Any]]:
    """Each logger, callback or runner that has a tracker's run, after the tracker's name."""
    observers = (listener.callback for listener, _ in recipe.described(Observer))
    runners = [recipe.runner] * (getattr(recipe.runner, "_tracker", None) is not None)
    for part in (*recipe.loggers.values(), *observers, *runners):
        names = " ".join(kind.__name__ for kind in type(part).__mro__ if is_ours(kind))
        yield from ((word, part) for word in ("Wandb", "MLflow", "Comet") if word in names)


def tracker_loggers(writer: Writer, arguments_of: ArgumentsOf) -> Iterator[Call]:
    for word, part in trackers_in(writer.recipe):
        arguments = arguments_of(part).items()
        given = {key: one for key, one in arguments if one is not None and key not in _OF_CURVES}
        if word == "Wandb":
            yield _wandb(part, given)
        elif word == "Comet":
            yield _comet(given)
        else:
            yield Call(f"{_LOGGERS}.MLFlowLogger", _taken(given, _MLFLOW))


def tracker_callbacks(writer: Writer, arguments_of: ArgumentsOf) -> Iterator[Call]:
    """A logger's run lasted for all stages, a callback's for one, and a runner's stayed open."""
    recipe = writer.recipe
    for word, part in trackers_in(recipe):
        goes_on = writer.handover.is_followed and part in recipe.loggers.values()
        if word == "Wandb" and part is not recipe.runner and not goes_on:
            watched = arguments_of(part).get("log")
            yield Call(f"{writer.package}.tracking.WandbRun", {"watch": watched} if watched else {})
            return


def _taken(given: dict[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    """Takes those out that Lightning's logger has a parameter for, and gives them its names."""
    return {new: given.pop(old) for old, new in renamed.items() if old in given}


def _wandb(part: Any, given: dict[str, Any]) -> Call:
    named = _taken(given, _WANDB) | (
        {"log_model": True} if getattr(part, "checkpoints_glob", None) else {}
    )
    others = {key: one for key, one in given.items() if key not in ("log", "checkpoints_glob")}
    return Call(f"{_LOGGERS}.WandbLogger", named, passed_on=others)


def _comet(given: dict[str, Any]) -> Call:
    named, mode = _taken(given, _COMET), given.pop("comet_mode", "online")
    if hasattr(mode, "source"):
        named["online"] = written_as(f'({mode.source}) == "online"', mode)
    elif mode != "online":
        named["online"] = False
    return Call(f"{_LOGGERS}.CometLogger", named, passed_on=given)
