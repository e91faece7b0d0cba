"""The Trainer's callbacks and loggers: early stops, checkpoints, seeds and trackers."""

from collections.abc import Iterator
from typing import Any

from bridge.base.introspection import is_built_in
from bridge.descriptions import Watch
from bridge.descriptions.decisions import (
    BatchCheckpoints,
    BestWeights,
    Checkpoints,
    EarlyStop,
    Observer,
)
from bridge.descriptions.optimization import Optimization
from bridge.migration.draft import NotPlainError, file_name
from bridge.migration.generating.form import periods_of
from bridge.migration.generating.trackers import ArgumentsOf, tracker_callbacks, tracker_loggers
from bridge.migration.generating.values import Call
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.definitions import place_of

_CALLBACKS, _LOGGERS = "lightning.pytorch.callbacks", "lightning.pytorch.loggers"
_DEFAULT_MARGIN = 1e-6
"""Scores move in steps such as 0.01, which a chosen `min_delta` meets exactly and this does not."""


def rankings(writer: Writer) -> dict[tuple[str, str], int]:
    """How many epochs are kept, by each monitor and its mode."""
    kept: dict[tuple[str, str], int] = {}
    for listener in writer.recipe.listeners if writer.recipe.trains else ():
        own = listener.description
        if isinstance(own, Checkpoints | BestWeights) and own.watch is not None:
            key = writer.monitor(own.watch)
            kept[key] = max(kept.get(key, 1), getattr(own, "keep", 1))
    return kept


def best_file(writer: Writer, watch: Watch) -> str:
    return writer.handover.checkpoint(_best_name(writer, writer.monitor(watch)))


def _best_name(writer: Writer, key: tuple[str, str]) -> str:
    is_first = key == next(iter(rankings(writer)))
    return "best" if is_first else f"best_{file_name(key[0])}"


def monitors(writer: Writer) -> list[tuple[str, str]]:
    stops = writer.recipe.described(EarlyStop) if writer.recipe.trains else ()
    return list(
        dict.fromkeys([*rankings(writer), *(writer.monitor(own.watch) for _, own in stops)])
    )


def trainer_arguments(writer: Writer, arguments_of: ArgumentsOf) -> dict[str, Any]:
    recipe, form, given = writer.recipe, writer.form, dict(writer.trainer)
    callbacks = [*recipe.lightning_callbacks]
    if recipe.trains:
        stops = (_stop(writer, own) for _, own in recipe.described(EarlyStop))
        callbacks = [*stops, *callbacks, *_savers(writer)]
    if (index := given.pop("steps_scheduler_in_validation", None)) is not None:
        path = f"{writer.package}.quirks.StepSchedulerInValidation"
        callbacks.append(Call(path, {"index": index} if index else {}))
    return {
        **({"max_epochs": recipe.plan.num_epochs} if recipe.trains else {}),
        "num_sanity_val_steps": 0,
        **({"reload_dataloaders_every_n_epochs": 1} if form.has_events else {}),
        **({"inference_mode": False} if form.adapts else {}),
        **given,
        "logger": [*_loggers(writer), *tracker_loggers(writer, arguments_of)],
        "callbacks": [*callbacks, *tracker_callbacks(writer, arguments_of), *_seeds(writer)],
    }


def _stop(writer: Writer, own: EarlyStop) -> Call:
    monitor, mode = writer.monitor(own.watch)
    arguments = {
        "monitor": monitor,
        "mode": mode,
        "patience": own.patience,
        "min_delta": own.min_delta,
    }
    if own.first_is_bad or own.min_delta != _DEFAULT_MARGIN:
        more = {"first_is_bad": True} if own.first_is_bad else {}
        return Call(f"{writer.package}.checkpoints.InclusiveEarlyStopping", arguments | more)
    path = f"{_CALLBACKS}.EarlyStopping"
    if monitor.partition("/")[0] in periods_of(writer.recipe):
        path = f"{writer.package}.checkpoints.StopByValidation"
    return Call(path, arguments | {"check_finite": False})


def _savers(writer: Writer) -> Iterator[Call]:
    recipe, handover = writer.recipe, writer.handover
    shortest = min(
        len(recipe.loaders[name]) for name, trains in recipe.plan.loaders.items() if trains
    )
    always_steps = any(
        own.steps and not listener.gates and own.batches_per_step <= shortest
        for listener, own in recipe.described(Optimization)
    )
    usual = (
        f"{_CALLBACKS}.ModelCheckpoint"
        if always_steps
        else f"{writer.package}.checkpoints.EpochCheckpoint"
    )

    def saver(name: str, path: str = usual, **more: Any) -> Call:
        given = {"dirpath": handover.folder, "filename": name, **more}
        return Call(path, given | {"enable_version_counter": False})

    for (monitor, mode), count in rankings(writer).items():
        name = _best_name(writer, (monitor, mode))
        path, only = usual, f"{writer.package}.checkpoints.BestCheckpoint"
        if monitor.partition("/")[0] in periods_of(recipe):
            path, only = (
                f"{writer.package}.checkpoints.{kind}ByValidation" for kind in ("Rank", "Best")
            )
        margin = _margin(writer, (monitor, mode))
        if count == 1:
            path = only if margin else path
            yield saver(name, path, monitor=monitor, mode=mode, **margin)
            continue
        yield saver(name + "-{epoch}", path, monitor=monitor, mode=mode, save_top_k=count)
        if handover.is_followed or margin or writer.arguments.keys() & {"ends_on", "export_from"}:
            yield saver(name, only, monitor=monitor, mode=mode, **margin)
    latest = max((own.keep for _, own in recipe.described(Checkpoints) if not own.watch), default=1)
    if latest > 1:
        yield saver("{epoch}", monitor="epoch", mode="max", save_top_k=latest)
    yield saver("last")
    for _, own in recipe.described(BatchCheckpoints) if recipe.logdir else ():
        arguments = {"dirpath": handover.folder, "period": own.period, "keep": own.keep}
        yield Call(f"{writer.package}.checkpoints.BatchCheckpoint", arguments)


def _margin(writer: Writer, key: tuple[str, str]) -> dict[str, float]:
    savers = (own for _, own in writer.recipe.described(Checkpoints))
    margins = {own.min_delta for own in savers if own.watch and writer.monitor(own.watch) == key}
    if len(margins) > 1:
        raise NotPlainError(f"two checkpoint callbacks for `{key[0]}` that differ in `min_delta`")
    margin = next(iter(margins), None)
    return {} if margin is None else {"min_delta": margin}


def _seeds(writer: Writer) -> Iterator[Call]:
    seeding, handover = writer.recipe.plan.seeding, writer.handover
    if seeding.first_epoch is None or seeding.model is None:
        return
    counts_on = seeding.counts_across_stages
    may_stop = writer.form.adapts or any(writer.recipe.described(EarlyStop))
    options = {
        "after": counts_on and handover.counts_from,
        "stop_repeats_epoch": seeding.early_stop_repeats_seed and may_stop and handover.is_followed,
    }
    arguments = {
        "offset": seeding.first_epoch - seeding.model + counts_on * handover.epochs_evaluated
    }
    arguments |= {} if seeding.model == handover.global_seed else {"seed": seeding.model}
    kind = "Seeds" if writer.form.has_events else "Reseed"
    yield Call(
        f"{writer.package}.quirks.{kind}", arguments | {k: v for k, v in options.items() if v}
    )


def _loggers(writer: Writer) -> Iterator[Call]:
    handover = writer.handover
    yield Call(
        f"{_LOGGERS}.TensorBoardLogger", {"save_dir": handover.logdir, "name": handover.name}
    )
    for logger in writer.recipe.loggers.values():
        kind = type(logger)
        if not is_built_in(logger):
            raise NotPlainError(f"the logger `{kind.__name__}`", place_of(kind))
    observers = (listener.callback for listener, _ in writer.recipe.described(Observer))
    for logger in (*writer.recipe.loggers.values(), *observers):
        if any("CSVLogger" in kind.__name__ for kind in type(logger).__mro__):
            folder = {"save_dir": handover.logdir, "name": f"{handover.name}/csv"}
            yield Call(f"{_LOGGERS}.CSVLogger", folder)
