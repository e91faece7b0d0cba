"""Keeping the weights that an earlier run has left, before this one replaces them."""

import contextlib
import os
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bridge.base.files import before_change, reporting_write_errors, write_text
from bridge.base.ranks import is_main_process
from bridge.notices import notify
from bridge.runtime.continuing.journal import second_name
from bridge.runtime.continuing.run import current_run

RUNS_KEPT = 3
_FOLDER, _SUFFIX = "earlier", ".kept"


class _Run:
    """A command; and outside one, the stages of one call of `train` or `run`."""

    def __init__(self, owner: Any) -> None:
        self.owner = weakref.ref(owner)
        self.started = time.time()
        self.titles: set[str] = set()
        self.files: set[str] = set()
        self.folders: dict[Path, Path] = {}


_run: _Run | None = None
_written: set[str] = set()
_of_this_process: set[Path] = set()


def note_stage(runner: Any, title: str) -> None:
    global _run
    command = current_run()
    owner = runner if command is None else command
    if _run is None or _run.owner() is not owner or (command is None and title in _run.titles):
        _run = _Run(owner)
    _run.titles.add(title)


def adopt(paths: Iterable[str | os.PathLike[str]]) -> None:
    """These are the run's own, from an earlier process."""
    if _run is not None:
        _run.files.update(map(os.path.realpath, paths))


def predates_run(path: str | os.PathLike[str]) -> bool:
    """Only rank 0 knows what the run has written, and no process what an earlier one of it has."""
    command = current_run()
    if _run is None or not is_main_process() or (command is not None and command.continues):
        return False
    return os.path.realpath(path) not in _run.files and os.path.getmtime(path) < _run.started


def before_replacing(path: str | os.PathLike[str]) -> None:
    if _run is None or (name := os.path.realpath(path)) in _run.files:
        return
    file = Path(path)
    is_wanted = _is_best(file) or not any(file.parent.glob("best*.pth"))
    if os.path.isfile(file) and is_wanted and not _is_from_a_check(file):
        _keep(file, _run)
    _run.files.add(name)
    _written.add(name)


def note_check_run(path: str | os.PathLike[str]) -> None:
    """After a smoke test has saved this, so that its weights push out none that were trained."""
    file = Path(path)
    if (earlier := _home_of(file)).is_dir():
        write_text(earlier / f".{file.name}.checked", str(file.stat().st_mtime_ns))


def _is_from_a_check(file: Path) -> bool:
    note = _home_of(file) / f".{file.name}.checked"
    return note.exists() and note.read_text() == str(file.stat().st_mtime_ns)


def _home_of(file: Path) -> Path:
    """Beside `checkpoints`, whose files a script may list."""
    return (file.parent.parent if file.parent.name == "checkpoints" else file.parent) / _FOLDER


def _is_best(file: Path) -> bool:
    return any(it in ("best", "best_full") for it in file.name.split("."))


def _keep(file: Path, run: _Run) -> None:
    """Under a name that a search for `*.pth` does not find."""
    earlier = _home_of(file).absolute()
    if earlier not in run.folders:
        found = (it.parent.name for it in earlier.glob(f"*/*{_SUFFIX}"))
        numbers = sorted({int(it) for it in found if it.isdigit()})
        run.folders[earlier] = earlier / str(max(numbers, default=0) + 1)
        folders = [earlier / str(it) for it in numbers]
        if os.path.realpath(file) in _written:  # a process's folds push out only each other
            folders = [it for it in folders if it in _of_this_process]
            _of_this_process.add(run.folders[earlier])
        for folder in folders[: -(RUNS_KEPT - 1)]:
            _remove(folder)
    words = sorted(file.stem.split("."), key=lambda it: not it.startswith("best"))
    kept = run.folders[earlier] / (".".join(words) + _SUFFIX)
    before_change(kept)
    with reporting_write_errors(kept):
        second_name(file.resolve(), kept)
    shown = _home_of(file) / kept.parent.name
    notify(f"{file.parent} holds an earlier run, whose best weights are kept in {shown}")


def _remove(folder: Path) -> None:
    for file in folder.glob(f"*{_SUFFIX}"):
        before_change(file)
        with reporting_write_errors(file):
            file.unlink()
    with contextlib.suppress(OSError):  # the user has put something in it
        folder.rmdir()
