"""Runs a script with each training cut short, and notes which line asked for what."""

import contextlib
import functools
import inspect
import io
import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from bridge.base.introspection import is_ours
from bridge.callbacks.base import BaseCallback
from bridge.migration.code import Source
from bridge.migration.code.served import Served
from bridge.migration.observing.calls import Calls
from bridge.migration.observing.libraries import watch_old_names
from bridge.migration.observing.observer import start_and_observe
from bridge.migration.observing.recipe import Recipe
from bridge.runtime.stage import Stage
from bridge.settings import run_settings
from bridge.verification.libraries import seed_everything_alike
from bridge.verification.scratch.mirror import Mirror

STARTING = ("train", "infer", "evaluate_loader", "run")
"""The methods of a runner that become a Trainer."""
_EPOCHS, _BATCHES = 3, 4
_NOT_TO_RUN = re.compile(r"__(?:cell|magic)__\([\w, ]*\)")
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)


@dataclass(eq=False)
class Invocation:
    """A call of one of Catalyst's classes, or of a runner's method without its `self`."""

    file: Path
    line: int
    callee: Any
    args: list[Any]
    kwargs: dict[str, Any]
    result: Any = None
    callers: set[tuple[Path, int]] = field(default_factory=set)
    """The lines that led to it."""


@dataclass(eq=False)
class Observed:
    call: Invocation
    recipe: Recipe
    earlier_epochs: int
    """Those that the runner had counted before, which shift its seeds."""


@dataclass
class Run:
    stages: list[Observed] = field(default_factory=list)
    made: dict[int, Invocation] = field(default_factory=dict)
    """The built-in callbacks and loggers, by their ids."""
    calls: Calls = field(default_factory=Calls)
    files_read: set[str] = field(default_factory=set)
    """Their names, without folders."""
    has_other_stages: bool = False
    """Something else than a method of `STARTING` has run one."""
    failure: str = ""


def runnable_code(source: Source) -> str:
    """Line for line the source's text."""
    if not source.notebook:
        return source.text
    # The first line only marks a cell, and Python takes these imports nowhere else.
    futures = "".join(f"{line}; " for line in _FUTURE.findall(source.text))
    return futures + _NOT_TO_RUN.sub("[]", _FUTURE.sub("pass", source.text))


def supervised_runner(served: Served) -> Any:
    paths = (f"catalyst.dl{home}.SupervisedRunner" for home in ("", ".runner", ".experiments"))
    return next(filter(None, map(served.look_up, paths)))


def run_script(
    source: Source, file: Path, arguments: list[str], served: Served, mirror: Mirror
) -> Run:
    """`file` holds the code. This takes the process over, since it patches Catalyst's classes."""
    watcher = _Watcher(served, mirror, {file: source.path})
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update({"__file__": str(file)} | ({"display": print} if source.notebook else {}))
    sys.argv = [str(file), *arguments]
    os.environ["MPLBACKEND"] = "Agg"
    seed_everything_alike()
    watch_old_names()
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    with (
        watcher.run.calls.recording(),
        run_settings.using(take_stage=watcher.take),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            exec(compile(runnable_code(source), file, "exec"), vars(main))
        except SystemExit as leaving:
            if leaving.code:
                output.seek(0)
                last_lines = "".join(output.readlines()[-5:])
                watcher.run.failure = f"{last_lines}SystemExit: {leaving.code}"
        except Exception:
            watcher.run.failure = traceback.format_exc().strip()
    return watcher.run


class _Watcher:
    def __init__(self, served: Served, mirror: Mirror, sources: dict[Path, Path]) -> None:
        self.run, self._mirror, self._sources = Run(), mirror, sources
        self._generation = served.release.generation
        self._current: Invocation | None = None
        sys.addaudithook(self._note_reading)
        loggers = [served.look_up("catalyst.core.logger.ILogger")] * (self._generation > 20)
        for base in (BaseCallback, *loggers):
            base.__new__ = staticmethod(self._new)  # type: ignore[method-assign]
        for kind in filter(is_ours, supervised_runner(served).__mro__):
            for name in vars(kind).keys() & {*STARTING, "predict_loader"}:
                setattr(kind, name, self._noting(vars(kind)[name]))

    def _note_reading(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self.run.files_read.add(os.path.basename(str(arguments[0])))

    def _invocation(self, callee: Any, args: Any, kwargs: Any) -> Invocation:
        frames = inspect.stack(0)[2:]
        (file, line), *callers = ((self._source_of(one.filename), one.lineno) for one in frames)
        given = _copied(list(args)), _copied(kwargs)
        return Invocation(file, line, callee, *given, callers=set(callers))

    def _source_of(self, name: str) -> Path:
        file = self._mirror.original(Path(os.path.abspath(name)))
        return self._sources.get(file, file)

    def _new(self, kind: type, /, *args: Any, **kwargs: Any) -> Any:
        made: Any = object.__new__(kind)
        if is_ours(kind):
            call = self.run.made[id(made)] = self._invocation(kind, args, kwargs)
            call.result = made
        return made

    def _noting(self, method: Any) -> Callable[..., Any]:
        @functools.wraps(method)
        def noted(runner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._current is not None:
                return method(runner, *args, **kwargs)
            self._current = self._invocation(method.__get__(runner), args, kwargs)
            try:
                return method(runner, *args, **kwargs)
            finally:
                self._current = None

        return noted

    def take(self, stage: Stage) -> None:
        recipe = start_and_observe(stage)
        if self._current is None:
            self.run.has_other_stages = True
        elif self._current.callee.__name__ in STARTING:
            counted = recipe.plan.state.first_global_epoch - (self._generation > 19)
            earlier = getattr(stage.runner, "global_epoch_step", counted)
            self.run.stages.append(Observed(self._current, recipe, earlier))
        for name, loader in _brief_course(stage):
            stage.start_loader(name, loader)
            with torch.set_grad_enabled(stage.needs_gradients):
                # The script may go on with all of an evaluation's results.
                for batch in itertools.islice(stage.batches(), _BATCHES if recipe.trains else None):
                    stage.run_batch(batch)
            stage.end_loader()
        stage.end()


def _brief_course(stage: Stage) -> Iterator[tuple[str, Any]]:
    for _ in range(_EPOCHS):
        if stage.epochs_left:
            stage.start_epoch()
            yield from list(stage.loaders.items())
            stage.end_epoch()


def _copied(value: Any) -> Any:
    """Catalyst may change the lists and dicts that it is given."""
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return {key: _copied(item) for key, item in value.items()} if isinstance(value, dict) else value
