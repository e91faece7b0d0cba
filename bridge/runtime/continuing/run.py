"""One `fit` or `run` command: whether it continues, its settings, and its log folders."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridge.base.secrets import credentials_in
from bridge.errors import BridgeError
from bridge.runtime.continuing.manifest import FOLDER, Manifest
from bridge.runtime.continuing.settings import as_settings, digest_of_arguments
from bridge.runtime.coordination import random_state
from bridge.settings import run_settings

if TYPE_CHECKING:  # the commands import this module before torch
    from bridge.runtime.continuing.folder import StateFolder

FLAG = "--continue"
FROM_VARIABLE = "BRIDGE_CONTINUE_FROM"


class Run:
    def __init__(self, continues: bool, settings: Mapping[str, Any], is_config: bool) -> None:
        self.continues, self.is_config = continues, is_config
        self.settings = as_settings(settings)
        self.words: Sequence[str] = ()
        """The whole command line."""
        self.arguments: Sequence[str] = ()
        """The script's own arguments."""
        self.random_state: random_state.States = {}
        """The global generators' states when the command began."""
        self.folder: StateFolder | None = None
        self.logdir: str | None = None
        """The latest logdir that got a state, for the advice after a signal."""
        self.is_in_stage = self.is_dated = self.has_trained = False
        self._folders: dict[str, StateFolder] = {}

    def begin(self, words: Sequence[str], arguments: Sequence[str], texts: Iterable[str]) -> None:
        """Call before the project's code runs. `texts` are strings that may name its logdir."""
        self.words, self.arguments = words, arguments
        run_settings.credentials = credentials_in(words)
        given = self._first_random_state(texts) if self.continues else None
        random_state.note_start(given or {}, self.random_state)

    def _first_random_state(self, texts: Iterable[str]) -> random_state.States | None:
        if named := os.environ.get(FROM_VARIABLE):
            states = (Manifest.read(Path(named, FOLDER)) or Manifest()).random_states
            if len(states) == 1:
                return next(iter(states.values()))
        for logdir in filter(None, (named, *texts)):
            if (manifest := Manifest.read(Path(logdir, FOLDER))) is not None:
                key = digest_of_arguments(self.arguments, logdir, manifest.salt)
                if key in manifest.random_states and not manifest.changes(self.settings):
                    return manifest.random_states[key]
        return None

    @property
    def is_whole_process(self) -> bool:
        """False if a program has called the command as a function."""
        return bool(self.words) and sys.orig_argv[-len(self.words) :] == list(self.words)

    def claim(self, logdir: str | os.PathLike[str]) -> StateFolder:
        """Lock a folder, and release the previous one."""
        from bridge.runtime.continuing.folder import StateFolder

        folder = self._folders.setdefault(os.path.realpath(logdir), StateFolder(logdir, self))
        if folder is not self.folder:
            self.release()
        folder.lock()
        self.folder = folder
        return folder

    def file_to_load(self, path: str | os.PathLike[str]) -> str | os.PathLike[str]:
        """The file that holds what this checkpoint held when the run first read it."""
        return (self.folder and self.folder.backup_to_load(os.path.abspath(path))) or path

    def release(self) -> None:
        if self.folder is not None:
            self.folder.unlock()
        self.folder = None

    def close(self, has_failed: bool) -> None:
        try:
            for folder in self._folders.values():
                if folder.is_replaying and folder.root.exists():
                    self.claim(folder.root).close(has_failed)
        finally:
            self.release()


def current_run() -> Run | None:
    return run_settings.continuation


def _leave_in_child() -> None:
    """A pool's worker would keep its last folder locked against the workers that need it next."""
    run = current_run()
    if run is not None and not (run.continues or run.is_in_stage):
        run_settings.continuation = run_settings.before_file_change = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_in_child)


@contextlib.contextmanager
def keeping_state(continues: bool, settings: Mapping[str, Any], is_config: bool) -> Iterator[Run]:
    outer, run = current_run(), Run(continues, settings, is_config)
    if outer is not None and not outer.is_in_stage:  # a script calls `fit`, maybe in its folder
        outer.release()
    has_failed = True
    try:
        with run_settings.using(continuation=run, credentials=run_settings.credentials):
            yield run
        has_failed = False
    finally:
        run.close(has_failed)


def may_record(logdir: str | os.PathLike[str], subfolder: str) -> bool:
    """Whether the config or the code may be copied there. A continued run keeps its first."""
    run = current_run()
    return run is None or run.is_in_stage or run.claim(logdir).may_record(subfolder)


def was_there(path: str | os.PathLike[str]) -> bool:
    """Whether a checkpoint existed when the first process reached this point of the program."""
    run = current_run()
    folder = None if run is None else run.folder
    return os.path.isfile(path) if folder is None else folder.was_there(os.path.abspath(path))


def finds_checkpoint(logdir: Any, path: str | os.PathLike[str]) -> bool:
    """For `autoresume`. A run that continues gets the answer that it got when it began."""
    run = current_run()
    was_used = os.path.isdir(os.path.join(str(logdir), FOLDER))
    if run is not None and run.continues and not run.is_in_stage and was_used:
        return run.claim(logdir).existed_at_start(os.path.abspath(path))
    return os.path.isfile(path)


def note_dated_logdir() -> None:
    run = current_run()
    if run is None:
        return
    run.is_dated = True
    if run.continues:
        raise BridgeError(
            f"{FLAG} cannot find a run under `baselogdir`, which names a new folder each time",
            fix="pass the run's own folder as --logdir",
        )
