"""`LOGDIR/continue`: a state for each stage, and the checkpoints that were read between stages."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Any

from bridge.errors import BridgeError, StorageError
from bridge.notices import notify
from bridge.runtime.checkpoint_io import WholeFileCheckpointIO, load_checkpoint
from bridge.runtime.continuing.journal import Journal, second_name
from bridge.runtime.continuing.lock import FolderLock
from bridge.runtime.continuing.run import FOLDER
from bridge.utils.files import reporting_write_errors, watch_changes
from bridge.utils.ranks import is_main_process

FORMAT_VERSION = 1
AFRESH = "run without --continue to start afresh, or with `resume` to start from a checkpoint"
_STATE = re.compile(r"stage-(\d+)\.ckpt")


class StateFolder:
    """A run that goes on passes through its earlier stages again, up to the latest state."""

    def __init__(self, logdir: str) -> None:
        self.logdir = logdir
        self._root = Path(logdir).absolute()
        self._path = self._root / FOLDER
        self._lock: FolderLock | None = None
        self._journal: Journal | None = None
        self._written_to = {os.path.abspath(logdir)}
        self._recorded_stages: list[str] = []
        self._latest = 0
        self._gap: int | None = 0
        self.stages: list[str] = []
        """The titles of those that this command has entered."""

    def lock(self) -> None:
        if self._lock is not None and self._lock.is_deleted:
            self.unlock()
        if self._lock is None and is_main_process():
            self._lock = FolderLock(self._path / "lock", self.logdir)
            watch_changes(self._before_change)

    def unlock(self) -> None:
        if self._lock is not None:
            watch_changes(None)
            self._lock.release()
        self._lock = None

    # Stages

    def open(self, continues: bool) -> dict[str, Any] | None:
        """Before the first stage. Returns the header of the latest state, if the run goes on."""
        latest, header = self._find_latest(), None
        if continues and latest:
            header = self._read(latest)["bridge"]
            self._latest, self._recorded_stages = latest, header["stages"]
        if is_main_process():
            if not continues:
                self._clear(had_state=bool(latest))
            self._switch_journal(latest if header else 0, header["epoch"] if header else 0)
            if header is None:
                self.undo_later_changes()
        return header

    def _find_latest(self) -> int:
        found = (_STATE.fullmatch(it.name) for it in self._path.glob("*.ckpt"))
        return max((int(it[1]) for it in found if it), default=0)

    def _clear(self, had_state: bool) -> None:
        if had_state:
            notify(f"{self.logdir} holds an earlier run, whose state for --continue is dropped")
        with reporting_write_errors(self._path):
            # Journals first and early stages last, so that a kill leaves an earlier moment.
            for entry in sorted(self._path.glob("*"), reverse=True):
                if entry.is_dir() and entry.name.startswith(("undo-", "read")):
                    shutil.rmtree(entry)
                elif _STATE.fullmatch(entry.name):
                    entry.unlink()

    @property
    def is_catching_up(self) -> bool:
        return self._latest > 0

    def enter(self, title: str) -> int:
        """The number of the stage that starts. `autoresume` may leave out earlier ones."""
        if self.is_catching_up:
            ahead = self._recorded_stages[len(self.stages) :]
            if title not in ahead:
                raise BridgeError(
                    f"the run in this folder went on with the stage `{ahead[0]}`, not `{title}`",
                    where=self.logdir,
                    fix=AFRESH,
                )
            self.stages += ahead[: ahead.index(title)]
        self.stages.append(title)
        return len(self.stages)

    def state_of(self, number: int) -> dict[str, Any] | None:
        has_one = self.is_catching_up and self._file_of(number).exists()
        return self._read(number) if has_one else None

    def note_start(self, number: int, folders: list[str]) -> None:
        """The stage is built and restored; `folders` are those that its parts write to."""
        self._written_to.update(map(os.path.abspath, folders))
        self._gap = None
        if number == self._latest:
            self._latest = 0
            self.undo_later_changes()

    def note_end(self) -> None:
        self._gap = len(self.stages)

    def _file_of(self, number: int) -> Path:
        return self._path / f"stage-{number:04d}.ckpt"

    def _read(self, number: int) -> dict[str, Any]:
        state = load_checkpoint(path := self._file_of(number))
        header = state.get("bridge") if isinstance(state, dict) else None
        version = header.get("format_version") if isinstance(header, dict) else None
        if version is None:
            raise StorageError("is not the state of a run", where=path, fix=AFRESH)
        if version != FORMAT_VERSION:
            problem = f"has format version {version}, and this bridge reads {FORMAT_VERSION}"
            raise StorageError(problem, where=path, fix="upgrade bridge")
        return state

    def commit(self, number: int, state: dict[str, Any]) -> None:
        state["bridge"] |= {"format_version": FORMAT_VERSION, "stages": list(self.stages)}
        WholeFileCheckpointIO().save_checkpoint(state, self._file_of(number))
        self._switch_journal(number, state["bridge"]["epoch"])

    # Files

    def _switch_journal(self, number: int, epoch: int) -> None:
        self._journal = Journal(self._path / f"undo-{number}-{epoch}", self._root)
        for earlier in self._path.glob("undo-*"):
            if earlier != self._journal.folder:
                shutil.rmtree(earlier, ignore_errors=True)

    def undo_later_changes(self) -> None:
        if self._journal is not None:
            self._journal.undo(self._holds)

    def _holds(self, path: str) -> bool:
        is_inside = any(path.startswith(os.path.join(it, "")) for it in self._written_to)
        return is_inside and not path.startswith(os.path.join(os.path.abspath(self._path), ""))

    def _before_change(self, path: str, appends: bool) -> None:
        if self._journal is not None and self._holds(path):
            self._journal.note(path, appends)

    def held_at_first(self, path: str) -> bool:
        """Whether a checkpoint was there as the run began, which then goes on to read that one."""
        if self.stages:
            return os.path.isfile(path)
        self._latest = self._find_latest()
        if self.is_catching_up:
            return self.source_of(path) is not None
        was_made = Journal(self._path / "undo-0-0", self._root).has_made(path)
        if is_main_process():
            self.open(continues=True)
        return not was_made and os.path.isfile(path)

    def source_of(self, path: str) -> Path | None:
        """A stage starts from a file that a later one replaces, so it is kept as it was read."""
        if self._gap is None or not self._holds(path):
            return None
        digest = hashlib.sha256(os.fsencode(os.path.relpath(path, self._root))).hexdigest()
        kept = self._path / "read" / f"{self._gap}-{digest[:16]}"
        if self.is_catching_up:
            return kept if kept.exists() else None
        if self._journal is not None and os.path.isfile(path):
            with reporting_write_errors(kept):
                second_name(Path(path), kept)
        return None
