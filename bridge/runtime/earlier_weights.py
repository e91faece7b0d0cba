"""Keeping the weights that an earlier run has left, before this one replaces them."""

import contextlib
import os
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bridge.notices import notify
from bridge.runtime.continuing.journal import second_name
from bridge.runtime.continuing.run import current_run
from bridge.utils.files import before_change, reporting_write_errors
from bridge.utils.ranks import is_main_process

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
    if os.path.isfile(file) and (_is_best(file) or not any(file.parent.glob("best*.pth"))):
        _keep(file, _run)
    _run.files.add(name)


def _is_best(file: Path) -> bool:
    return any(it in ("best", "best_full") for it in file.name.split("."))


def _keep(file: Path, run: _Run) -> None:
    """Beside `checkpoints`, and under a name that a search for `*.pth` does not find."""
    home = file.parent.parent if file.parent.name == "checkpoints" else file.parent
    earlier = home.absolute() / _FOLDER
    if earlier not in run.folders:
        found = (it.parent.name for it in earlier.glob(f"*/*{_SUFFIX}"))
        numbers = sorted({int(it) for it in found if it.isdigit()})
        run.folders[earlier] = earlier / str(max(numbers, default=0) + 1)
        for number in numbers[: -(RUNS_KEPT - 1)]:
            _remove(earlier / str(number))
    words = sorted(file.stem.split("."), key=lambda it: not it.startswith("best"))
    kept = run.folders[earlier] / (".".join(words) + _SUFFIX)
    before_change(kept)
    with reporting_write_errors(kept):
        second_name(file.resolve(), kept)
    shown = home / _FOLDER / kept.parent.name
    notify(f"{file.parent} holds an earlier run, whose best weights are kept in {shown}")


def _remove(folder: Path) -> None:
    for file in folder.glob(f"*{_SUFFIX}"):
        before_change(file)
        with reporting_write_errors(file):
            file.unlink()
    with contextlib.suppress(OSError):  # the user has put something in it
        folder.rmdir()
