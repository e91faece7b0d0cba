"""Keeping the weights that an earlier run has left, before this one replaces them."""

import contextlib
import os
import time
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bridge.base.files import before_change, reporting_write_errors, write_text
from bridge.base.ranks import is_main_process
from bridge.notices import notify
from bridge.runtime.checkpoints.linking import link_or_copy
from bridge.settings import run_settings

RUNS_KEPT = 3
_FOLDER, _SUFFIX = "earlier", ".kept"


class _Run:
    """One command, or without a command one call of a runner's `train` or `run`."""

    def __init__(self, owner: object) -> None:
        self.owner = weakref.ref(owner)
        self.started = time.time()
        self.titles: set[str] = set()
        self.files: set[str] = set()
        self.folders: dict[Path, Path] = {}


@dataclass
class _History:
    """What this process has done so far."""

    run: _Run | None = None
    written: set[str] = field(default_factory=set)
    kept_folders: set[Path] = field(default_factory=set)
    """The `earlier/N` folders that hold weights which this process wrote itself."""


_history = _History()


def note_stage(runner: object, title: str) -> None:
    command, run = run_settings.continuation, _history.run
    owner = runner if command is None else command
    if run is None or run.owner() is not owner or (command is None and title in run.titles):
        run = _history.run = _Run(owner)
    run.titles.add(title)


def adopt(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Count these files, which an earlier process of the same run wrote, as the run's own."""
    if _history.run is not None:
        _history.run.files.update(map(os.path.realpath, paths))


def predates_run(path: str | os.PathLike[str]) -> bool:
    """Whether the file is surely from an earlier run. Only rank 0 of a fresh run can tell."""
    command, run = run_settings.continuation, _history.run
    if run is None or not is_main_process() or (command is not None and command.continues):
        return False
    return os.path.realpath(path) not in run.files and os.path.getmtime(path) < run.started


def before_replacing(path: str | os.PathLike[str]) -> None:
    run = _history.run
    if run is None or (name := os.path.realpath(path)) in run.files:
        return
    file = Path(path)
    is_wanted = is_best(file) or not any(file.parent.glob("best*.pth"))
    if os.path.isfile(file) and is_wanted and not _is_from_a_check(file):
        _keep(file, run)
    run.files.add(name)
    _history.written.add(name)


def note_check_run(path: str | os.PathLike[str]) -> None:
    """Mark a smoke test's checkpoint, so that it never displaces kept, trained weights."""
    file = Path(path)
    if (earlier := _earlier_folder(file)).is_dir():
        write_text(earlier / f".{file.name}.checked", str(file.stat().st_mtime_ns))


def _is_from_a_check(file: Path) -> bool:
    note = _earlier_folder(file) / f".{file.name}.checked"
    return note.exists() and note.read_text() == str(file.stat().st_mtime_ns)


def _earlier_folder(file: Path) -> Path:
    """Outside `checkpoints`, since a script may list the files there."""
    return (file.parent.parent if file.parent.name == "checkpoints" else file.parent) / _FOLDER


def is_best(file: Path) -> bool:
    return any(word in ("best", "best_full") for word in file.name.split("."))


def _keep(file: Path, run: _Run) -> None:
    """Link the file under a name that a search for `*.pth` does not find."""
    earlier = _earlier_folder(file).absolute()
    if earlier not in run.folders:
        found = (path.parent.name for path in earlier.glob(f"*/*{_SUFFIX}"))
        numbers = sorted({int(name) for name in found if name.isdigit()})
        run.folders[earlier] = earlier / str(max(numbers, default=0) + 1)
        folders = [earlier / str(number) for number in numbers]
        if os.path.realpath(file) in _history.written:  # a process's folds push out only each other
            folders = [folder for folder in folders if folder in _history.kept_folders]
            _history.kept_folders.add(run.folders[earlier])
        for folder in folders[: -(RUNS_KEPT - 1)]:
            _remove(folder)
    words = sorted(file.stem.split("."), key=lambda word: not word.startswith("best"))
    kept = run.folders[earlier] / (".".join(words) + _SUFFIX)
    before_change(kept)
    with reporting_write_errors(kept):
        link_or_copy(file.resolve(), kept)
    shown = _earlier_folder(file) / kept.parent.name
    notify(f"{file.parent} holds an earlier run, whose best weights are kept in {shown}")


def _remove(folder: Path) -> None:
    for file in folder.glob(f"*{_SUFFIX}"):
        before_change(file)
        with reporting_write_errors(file):
            file.unlink()
    with contextlib.suppress(OSError):  # the user has put something in it
        folder.rmdir()
