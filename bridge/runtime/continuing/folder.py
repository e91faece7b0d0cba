"""`LOGDIR/continue`: the state of each training, and the files that belong with those states."""

import copy
import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from bridge.base.files import replacing, reporting_write_errors
from bridge.base.ranks import is_main_process
from bridge.base.secrets import options_in
from bridge.notices import notify
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.checkpoints.io import WholeFileCheckpointIO, load_checkpoint
from bridge.runtime.checkpoints.linking import link_or_copy
from bridge.runtime.continuing import format1, settings, sources
from bridge.runtime.continuing.earlier_states import EarlierStates
from bridge.runtime.continuing.header import Header
from bridge.runtime.continuing.journal import Journal
from bridge.runtime.continuing.kept_files import KeptFiles, digest_of
from bridge.runtime.continuing.lock import FolderLock
from bridge.runtime.continuing.manifest import (
    FOLDER,
    FORMAT_VERSION,
    NAME,
    Manifest,
    refuse_later_format,
)
from bridge.settings import run_settings

_STATE = re.compile(r"stage-(\d+)\.ckpt")
_RECORD_FOLDERS = ("configs", "code")
_FIRST_JOURNAL, _REPLAY_JOURNAL = "undo-0-0", "catching-up"


class Command(Protocol):
    """What a folder needs to know of the `Run`."""

    continues: bool
    settings: dict[str, str]
    arguments: Sequence[str]
    random_state: dict[str, Any]


class StateFolder:
    """A continued run first replays its finished trainings: each is built, restored and ended.

    Only rank 0 changes the folder, and the other ranks read it after that.
    """

    def __init__(self, logdir: str | os.PathLike[str], run: Command) -> None:
        self.logdir, self._run = os.fspath(logdir), run
        self.root = Path(logdir).absolute()
        self._path = self.root / FOLDER
        self._lock: FolderLock | None = None
        self._journal: Journal | None = None
        self._kept = KeptFiles(self._path / "files", self.root)
        self._earlier = EarlierStates(self._path)
        self._output_folders = {os.path.abspath(logdir)}
        self._changed: set[str] = set()
        self._current: Header | None = None
        self._last_ended: int | None = 0
        self._postponed: Header | None = None
        self._latest = self._highest = 0
        self.manifest = Manifest()
        self.headers: dict[int, Header] = {}
        self.claimed: set[int] = set()
        """The trainings that this command has entered."""
        self.is_cut = False
        """A training was cut short, so no later state may be saved."""
        self._is_loaded = False

    def lock(self) -> None:
        if self._lock is not None and self._lock.is_deleted:
            self.unlock()
        if self._lock is None and is_main_process():
            self._lock = FolderLock(self._path / "lock", self.logdir)
            self._earlier.finish_moving()
            run_settings.before_file_change = self._before_change

    def unlock(self) -> None:
        if self._lock is not None:
            run_settings.before_file_change = None
            self._lock.release()
        self._lock = None

    # Before the first training

    def may_record(self, subfolder: str) -> bool:
        """A run that goes on keeps its first config and code. A rerun keeps them with the state."""
        if self._is_loaded or not is_main_process() or not (self.root / subfolder).exists():
            return True
        if self._run.continues:
            self._choose_run()
            return not self._numbers()
        if self._numbers() and not (self._path / subfolder).exists():
            with reporting_write_errors(self._path):
                shutil.copytree(self.root / subfolder, self._path / subfolder)
        return True

    def prepare(self) -> None:
        """Leave in the folder the states that this command may go on from, and no others."""
        if self._is_loaded or not is_main_process():
            return
        self._undo_replay()  # of a command that was killed
        if self._run.continues:
            self._choose_run()
        elif self._numbers():
            self._set_aside()

    def _choose_run(self) -> None:
        earlier = self._earlier.latest
        # A rerun that saved nothing, as a smoke test does, gives way to the run before it.
        if not self._numbers() and earlier is not None and not self._differs_from(earlier):
            Journal(self._path / _FIRST_JOURNAL, self.root).undo(self._is_run_file)
            self._earlier.bring_back()
        if self._numbers() and self._differs_from(self._path) and self._is_smoke_test():
            self._set_aside()
        for kept in filter(Path.exists, map(self._path.joinpath, _RECORD_FOLDERS)):
            with reporting_write_errors(kept):
                shutil.copytree(kept, self.root / kept.name, dirs_exist_ok=True)
                shutil.rmtree(kept)

    def _is_smoke_test(self) -> bool:
        self._read_headers()
        return all(header.is_limited for header in self.headers.values())

    def _differs_from(self, folder: Path) -> bool:
        manifest = Manifest.read(folder)  # format 1 has none, and is compared as it is opened
        return manifest is not None and bool(manifest.changes(self._run.settings))

    def _set_aside(self) -> None:
        where = Path(self.logdir, FOLDER, self._earlier.set_aside().name)
        notify(f"{self.logdir} holds an earlier run, whose state for --continue is kept in {where}")

    def open(self) -> None:
        """Read the headers and the manifest. Call `prepare` first."""
        if self._is_loaded:
            return
        self._is_loaded = True
        self._read_headers()
        latest = max(self.headers.values(), key=lambda header: header.serial, default=None)
        self._latest, self._highest = latest.number if latest else 0, max(self.headers, default=0)
        if is_main_process():
            self._switch_journal(latest)
            if latest is None and self._run.continues:
                self._undo_later_changes()

    def _numbers(self) -> list[int]:
        found = (_STATE.fullmatch(path.name) for path in self._path.glob("*.ckpt"))
        return sorted(int(match[1]) for match in found if match)

    def _read_headers(self) -> None:
        numbers = self._numbers() if self._run.continues else []
        manifest = Manifest.read(self._path) if self._run.continues else None
        self.headers = {}
        for number in reversed(numbers):
            stored = self._read(number)["bridge"]
            if stored["format_version"] == 1:
                manifest = manifest or format1.manifest_of(stored)
                self.headers[number] = format1.header_of(stored, number, manifest.salt)
            else:
                self.headers[number] = Header.from_stored(stored["header"])
        self.manifest = manifest or Manifest()

    # Trainings

    @property
    def is_replaying(self) -> bool:
        return self._latest > 0

    def new_number(self) -> int:
        self._highest += 1
        return self._highest

    def state_of(self, number: int) -> dict[str, Any]:
        state = self._read(number)
        if content := state["bridge"].get("tensors_from"):
            self._kept.fill_in(state["bridge"]["tensors"], content)
        return state

    def note_start(self, header: Header, is_over: bool, folders: list[str]) -> None:
        """The training is built and restored; `folders` are those that its parts write to."""
        self._output_folders.update(map(os.path.abspath, folders))
        self.claimed.add(header.number)
        if not is_over or header.number == self._latest:
            self._stop_replaying()
        self._current, self._last_ended = header, None
        if is_main_process():
            self._update_manifest(header.command)
            self._kept.put_back(header.files)
            saved = self.headers.get(header.number)
            is_format_1 = saved is not None and saved.fingerprint is None
            own = self.root.rglob("*.pth") if is_format_1 else map(self.root.joinpath, header.files)
            earlier_weights.adopt(own)

    def note_end(self) -> None:
        if self._current is not None:
            self._last_ended = self._current.number
        self._current = None
        self._changed.clear()

    def _stop_replaying(self) -> None:
        if self.is_replaying:
            self._undo_replay()
            self._latest = 0
            self._undo_later_changes()
            self._changed.clear()

    def close(self, has_failed: bool) -> None:
        """A command that is refused during the replay leaves the folder as it found it."""
        if has_failed:
            self._undo_replay()
        elif is_main_process():
            self._replay_journal().discard()

    def _replay_journal(self) -> Journal:
        return Journal(self._path / _REPLAY_JOURNAL, self.root)

    def _undo_replay(self) -> None:
        if is_main_process() and (self._path / _REPLAY_JOURNAL).exists():
            self._replay_journal().undo(self._is_run_file)

    def _update_manifest(self, command: str) -> None:
        manifest, code = self.manifest, sources.digests_by_module()
        if not self.headers:
            manifest.settings = settings.to_store(self._run.settings, manifest.salt)
            manifest.code = {}
            named = [
                *sources.of_project().texts,
                *(value for _, value in options_in(self._run.arguments)),
            ]
            manifest.config_files = sources.config_files(named)
        is_known = command in manifest.random_states and code.keys() <= manifest.code.keys()
        if not (is_known and self.headers and (self._path / NAME).exists()):
            manifest.code = code | manifest.code
            manifest.random_states.setdefault(command, self._run.random_state)
            with replacing(self._path / NAME) as stream:
                stream.write(manifest.to_store())

    def _file_of(self, number: int) -> Path:
        return self._path / f"stage-{number:04d}.ckpt"

    def _read(self, number: int) -> dict[str, Any]:
        state = load_checkpoint(path := self._file_of(number))
        own = state.get("bridge") if isinstance(state, dict) else None
        refuse_later_format(own.get("format_version") if isinstance(own, dict) else None, path)
        return state

    def save(self, header: Header, state: dict[str, Any]) -> None:
        """A state from the middle of an epoch is postponed until another training follows."""
        new = {name: digest_of(self.root / name) for name in self._changed}
        written = {name: content for name, content in new.items() if content is not None}
        header.files = {
            name: content for name, content in header.files.items() if name not in new
        } | written
        header.serial = 1 + max((saved.serial for saved in self.headers.values()), default=0)
        self._changed.clear()
        self._kept.link(written)
        own = state["bridge"] | {"format_version": FORMAT_VERSION, "header": header.to_store()}
        own["tensors_from"] = self._kept.share(own["tensors"], written.values())
        state = {"bridge": own} if own["tensors_from"] else state | {"bridge": own}
        self._update_manifest(header.command)
        is_whole = header.last_step is None
        path = self._file_of(header.number) if is_whole else self._path / "postponed"
        WholeFileCheckpointIO().save_checkpoint(state, path)
        if is_whole:
            self._commit(header)
        else:
            self._postponed = header

    def commit_postponed(self) -> None:
        header, self._postponed = self._postponed, None
        if header is not None and (path := self._path / "postponed").exists():
            with reporting_write_errors(path):
                path.replace(self._file_of(header.number))
            self._commit(header)

    def _commit(self, header: Header) -> None:
        self.headers[header.number] = copy.deepcopy(header)
        self._switch_journal(header)
        self._kept.link(header.files)  # the old journal's links are gone now
        self._kept.prune(
            {content for saved in self.headers.values() for content in saved.files.values()}
        )
        self._earlier.prune()

    # Files

    def _switch_journal(self, latest: Header | None) -> None:
        name = _FIRST_JOURNAL if latest is None else f"undo-{latest.number}-{latest.epoch}"
        self._journal = Journal(self._path / name, self.root)
        for earlier in self._path.glob("undo-*"):
            if earlier != self._journal.folder:
                shutil.rmtree(earlier, ignore_errors=True)

    def _undo_later_changes(self) -> None:
        if self._journal is not None:
            self._journal.undo(self._is_run_file)

    def _is_run_file(self, path: str) -> bool:
        is_inside = any(
            path.startswith(os.path.join(folder, "")) for folder in self._output_folders
        )
        return is_inside and not path.startswith(os.path.join(os.path.abspath(self._path), ""))

    def _before_change(self, path: str, appends: bool) -> None:
        if self._journal is None or not self._is_run_file(path):
            return
        journal = self._replay_journal() if self.is_replaying else self._journal
        journal.note(path, appends)
        if not appends and path.endswith((".pth", ".json")):
            self._changed.add(name := os.path.relpath(path, self.root))
            number = None if self._current is None else self._current.number
            for other in self.headers.values():
                if other.number != number and name in other.files:
                    self._kept.copy(name, other.files[name])

    def existed_at_start(self, path: str) -> bool:
        """Whether a checkpoint existed when the first process began, for `autoresume`."""
        if self.claimed:
            return os.path.isfile(path)
        was_made = Journal(self._path / _FIRST_JOURNAL, self.root).has_made(path)
        self.prepare()
        self.open()
        if self.is_replaying:
            return self.backup_to_load(path) is not None
        return not was_made and os.path.isfile(path)

    def was_there(self, path: str) -> bool:
        if self.backup_to_load(path) is not None:
            return True
        if not (self.is_replaying and self._last_ended is not None and self._is_run_file(path)):
            return os.path.isfile(path)
        ended = self.headers.get(self._last_ended)
        return ended is not None and os.path.relpath(path, self.root) in ended.files

    def backup_to_load(self, path: str) -> Path | None:
        """Back up a checkpoint that is read between trainings; in a replay, return that backup."""
        if self._last_ended is None or not self._is_run_file(path):
            return None
        digest = hashlib.sha256(os.fsencode(os.path.relpath(path, self.root))).hexdigest()
        kept = self._path / "read" / f"{self._last_ended}-{digest[:16]}"
        if self.is_replaying:
            return kept if kept.exists() else None
        if self._journal is not None and os.path.isfile(path):
            with reporting_write_errors(kept):
                link_or_copy(Path(path), kept)
        return None
