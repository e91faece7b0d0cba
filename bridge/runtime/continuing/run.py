"""A command's time: whether it continues, its settings, and the log folders that it uses."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bridge.errors import BridgeError
from bridge.notices import notify

if TYPE_CHECKING:  # the commands import this module before torch
    from bridge.runtime.continuing.folder import StateFolder

FLAG = "--continue"
FOLDER = "continue"
_CHANGES_SHOWN = 20


class Run:
    def __init__(self, continues: bool, settings: Mapping[str, Any], needs_logdir: bool) -> None:
        self.continues, self.needs_logdir = continues, needs_logdir
        self.settings = as_settings(settings)
        self.folder: StateFolder | None = None
        self.logdir: str | None = None
        """The last one that keeps a state."""
        self.is_in_stage = self.is_dated = False
        self._folders: dict[str, StateFolder] = {}

    def claim(self, logdir: str | os.PathLike[str]) -> StateFolder:
        """Lock a folder, in place of the one before."""
        from bridge.runtime.continuing.folder import StateFolder

        folder = self._folders.setdefault(os.path.realpath(logdir), StateFolder(os.fspath(logdir)))
        if folder is not self.folder:
            self.release()
        folder.lock()
        self.folder = folder
        return folder

    def release(self) -> None:
        if self.folder is not None:
            self.folder.unlock()
        self.folder = None


_run: Run | None = None  # not a context variable: a script may train in a thread of its own


def current_run() -> Run | None:
    return _run


@contextlib.contextmanager
def keeping_state(
    continues: bool, settings: Mapping[str, Any], needs_logdir: bool
) -> Iterator[Run]:
    global _run
    outer, _run = _run, (run := Run(continues, settings, needs_logdir))
    if outer is not None and not outer.is_in_stage:  # a script calls `fit`, maybe in its folder
        outer.release()
    try:
        yield run
    finally:
        run.release()
        _run = outer


def claim_logdir(logdir: str | os.PathLike[str]) -> None:
    """Before a write that comes ahead of the first stage."""
    if _run is not None and not _run.is_in_stage:
        _run.claim(logdir)


def source_of(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The file that holds what a checkpoint held when the run first came by here."""
    if _run is not None and _run.folder is not None:
        return _run.folder.source_of(os.path.abspath(path)) or path
    return path


def finds_checkpoint(logdir: Any, path: str | os.PathLike[str]) -> bool:
    """For `autoresume`. A run that continues gets the answer that it got when it began."""
    was_used = os.path.isdir(os.path.join(str(logdir), FOLDER))
    if _run is not None and _run.continues and not _run.is_in_stage and was_used:
        return _run.claim(logdir).held_at_first(os.path.abspath(path))
    return os.path.isfile(path)


def note_dated_logdir() -> None:
    if _run is None:
        return
    _run.is_dated = True
    if _run.continues:
        raise BridgeError(
            f"{FLAG} cannot find a run under `baselogdir`, which names a new folder each time",
            fix="pass the run's own folder as --logdir",
        )


def as_settings(value: Any, path: str = "") -> dict[str, str]:
    """Nested values as text by `path/to/key`. An object counts by its class."""
    if isinstance(value, Mapping):
        items = list(value.items())
    elif isinstance(value, list | tuple) and any(isinstance(it, Mapping) for it in value):
        items = list(enumerate(value))
    else:
        return {path: _as_text(value)}
    nested = (as_settings(it, f"{path}/{key}" if path else str(key)) for key, it in items)
    return {name: text for each in nested for name, text in each.items()}


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    return repr(value) if isinstance(value, str | int | float | None) else type(value).__name__


def report_changes(logdir: str, then: Mapping[str, str], now: Mapping[str, str]) -> None:
    changes = [
        f"\n  {name}: {then.get(name, 'not set')} -> {now.get(name, 'not set')}"
        for name in {**then, **now}
        if then.get(name) != now.get(name)
    ]
    if changes:
        more = "\n  ..." if len(changes) > _CHANGES_SHOWN else ""
        notify(
            f"the config has changed since the run in {logdir} was saved; what training has "
            f"itself altered, such as a scheduled rate, goes on as saved:"
            f"{''.join(changes[:_CHANGES_SHOWN])}{more}"
        )
