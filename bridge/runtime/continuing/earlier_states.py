"""The states of earlier runs in a folder. Each is set aside as a logdir of its own."""

import os
import re
import shutil
from pathlib import Path

from bridge.base.files import reporting_write_errors
from bridge.runtime.checkpoints.earlier_weights import RUNS_KEPT
from bridge.runtime.continuing.manifest import FOLDER

_MOVING = "moving"
_NAME = re.compile(r"earlier-(\d+)")


class EarlierStates:
    """Entries pass through one folder, so that a move which was killed can be taken back."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._moving = folder, folder / _MOVING

    def _numbers(self) -> list[int]:
        found = (_NAME.fullmatch(path.name) for path in self._folder.glob("earlier-*"))
        return sorted(int(match[1]) for match in found if match)

    def _logdir_of(self, number: int) -> Path:
        return self._folder / f"earlier-{number}"

    def _own_entries(self) -> list[Path]:
        names = (path.name for path in self._folder.glob("*"))
        return [
            self._folder / name
            for name in names
            if name not in ("lock", _MOVING) and not _NAME.match(name)
        ]

    @property
    def latest(self) -> Path | None:
        """The state folder of the latest earlier run."""
        numbers = self._numbers()
        return self._logdir_of(numbers[-1]) / FOLDER if numbers else None

    def set_aside(self) -> Path:
        """Move the current state into a new logdir, and return that."""
        logdir = self._logdir_of(max(self._numbers(), default=0) + 1)
        with reporting_write_errors(self._folder):
            (self._moving / FOLDER).mkdir(parents=True, exist_ok=True)
            for entry in self._own_entries():
                entry.rename(self._moving / FOLDER / entry.name)
            self._moving.rename(logdir)
        return logdir

    def bring_back(self) -> None:
        """Put the latest earlier state in place of a run that has saved none."""
        assert self.latest is not None
        with reporting_write_errors(self._folder):
            for entry in self._own_entries():
                (shutil.rmtree if entry.is_dir() else os.remove)(entry)
            self.latest.parent.rename(self._moving)
        self.finish_moving()

    def finish_moving(self) -> None:
        if self._moving.exists():
            with reporting_write_errors(self._folder):
                for entry in (self._moving / FOLDER).glob("*"):
                    entry.replace(self._folder / entry.name)
                shutil.rmtree(self._moving)

    def prune(self) -> None:
        for number in self._numbers()[:-RUNS_KEPT]:
            shutil.rmtree(self._logdir_of(number), ignore_errors=True)
