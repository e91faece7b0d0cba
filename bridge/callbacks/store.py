"""A folder of checkpoints: what its files are called, which are kept, and what loads from which."""

import glob
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.base.files import reporting_write_errors
from bridge.callbacks.ranking import rerank
from bridge.descriptions.decisions import Load
from bridge.runtime.host import DETACHED, Host

TRAINING_PARTS = ("criterion", "optimizer", "scheduler")
COMPONENTS = ("model", *TRAINING_PARTS)
NAMED = ("best", "last", "best_full", "last_full")
LAST = ("last", "last_full")

FULL = "_full"
ONE_FILE = (("", True),)
TWINS = ((FULL, True), ("", False))


@dataclass(frozen=True)
class Layout:
    """How a release names an epoch's files, and orders the entries of a record of one."""

    files: tuple[tuple[str, bool], ...] = ONE_FILE
    """Each file's ending, and whether it holds the training state. A record names the last."""
    prefix: str = ""
    path_at: int = 0
    score_at: int = 1
    owns_namesakes: bool = False
    """Files whose names only begin like an epoch's go with it, since a subclass may write such."""

    @property
    def endings(self) -> list[str]:
        return [ending for ending, _ in self.files]


@dataclass(frozen=True)
class CheckpointStore:
    """The records are the callback's, since users' subclasses read and change them."""

    folder: Any
    layout: Layout = Layout()
    host: Host = DETACHED

    def stem(self, name: str) -> str:
        return f"{self.folder}/{self.layout.prefix}{name}"

    def path(self, name: str) -> str:
        return f"{self.stem(name)}{self.layout.endings[-1]}.pth"

    def locate(self, source: Any) -> str:
        """A path as it is, or the file of `best`, `last`, `best_full` or `last_full`."""
        return f"{self.stem(source)}.pth" if source in NAMED else os.fspath(source)

    def holds(self, path: Any) -> bool:
        return Path(path).resolve().parent == Path(self.folder).resolve()

    def write(self, checkpoint: Any, *names: str, save: Callable[..., None] | None = None) -> str:
        """Under each name, with the host or else with `save`. Returns the first one's path."""
        for ending, is_whole in self.layout.files:
            content = checkpoint if is_whole else _without_training_state(checkpoint)
            (save or self.host.save)(content, *(f"{self.stem(name)}{ending}.pth" for name in names))
        return self.path(names[0])

    def prune(
        self, records: list[Any], minimize: bool, keep: int, kept_elsewhere: Iterable[str] = ()
    ) -> None:
        """Sort the records best first, cut them to `keep`, and remove the files of the rest."""
        layout = self.layout
        dropped = rerank(records, lambda record: record[layout.score_at], minimize, keep)
        kept = [*kept_elsewhere, *(record[layout.path_at] for record in records)]
        for record in dropped:
            self.discard(record[layout.path_at], kept)

    def discard(self, path: str, kept: Iterable[str] = ()) -> None:
        """Remove an epoch's files, unless a record that is kept names them too."""
        if path in kept:
            return
        if os.path.isdir(path):  # a subclass may save a folder
            with reporting_write_errors(path):
                shutil.rmtree(path)
        else:
            for file in self._files_of(str(path)):
                self.host.remove(file)

    def _files_of(self, path: str) -> list[str]:
        stem, endings = path.removesuffix(".pth"), self.layout.endings
        if not self.layout.owns_namesakes:
            return [path, *(f"{stem}{ending}.pth" for ending in endings[:-1])]
        return [
            file
            for file in glob.glob(f"{glob.escape(stem)}[!0-9]*")  # `train.1`, but not `train.10`
            if not file.startswith(f"{stem}.step")
            if FULL in endings or not file.endswith(f"{FULL}.pth")  # or it is another callback's
        ]


def _without_training_state(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in checkpoint.items() if not key.startswith(TRAINING_PARTS)}


def with_step(name: str, host: Host) -> str:
    """Sets a checkpoint from the middle of an epoch apart from the one at its end."""
    return name if host.mid_epoch_step is None else f"{name}.step{host.mid_epoch_step}"


def copies(is_best: bool, is_last: bool = True) -> list[str]:
    return [name for name, is_wanted in (("best", is_best), ("last", is_last)) if is_wanted]


def parts_by_source(sources: Mapping[str, Any]) -> dict[Any, list[str]]:
    """The parts that each file gives. A model comes from the full file if anything else loads."""
    found: dict[Any, list[str]] = {}
    for part, source in sources.items():
        needs_full = part in COMPONENTS and (part != "model" or len(sources) > 1)
        chosen = f"{source}{FULL}" if needs_full and source in ("best", "last") else source
        found.setdefault(chosen, []).append(part)
    return found


def without_last(source: Any) -> Any:
    """What is left to load at a stage's end, when the last epoch is what the run holds."""
    if isinstance(source, Mapping):
        return {part: name for part, name in source.items() if name not in LAST}
    return None if source in LAST else source


def describe_load(source: Any, in_full: bool | None = None) -> Load | None:
    """Of a name, a path or a mapping of them. By default, `full` in its text loads all parts."""
    if not source:
        return None
    if not isinstance(source, Mapping):
        in_full = "full" in str(source) if in_full is None else in_full
        source = dict.fromkeys((*COMPONENTS, "counters") if in_full else ["model"], source)
    return Load(
        sources={
            part: name.removesuffix(FULL) if name in NAMED else name
            for part, name in source.items()
        }
    )
