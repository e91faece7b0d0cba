"""The runner's own checkpoint files, which a ranking that `ckpt_path` restores refers to.

By then a later epoch may have replaced them, and the new run may have another folder.
"""

import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from bridge.base.files import replacing
from bridge.descriptions.decisions import Checkpoints
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.continuing.state import relocation
from bridge.runtime.events import described
from bridge.runtime.stage import Stage

Listing = list[tuple[str, dict[str, int]]]
"""Each folder, with a checksum of each checkpoint in it or in its `checkpoints`."""

_TAIL_BYTES = 2**16


def folders_of(stage: Stage) -> list[str]:
    savers = described(stage.callbacks.values(), Checkpoints)
    named = (stage.logdir, *(description.folder for _, description in savers))
    return [os.fspath(folder) for folder in named if isinstance(folder, str | os.PathLike)]


def checkpoints_in(folder: str) -> list[Path]:
    return sorted([*Path(folder).glob("*.pth"), *Path(folder).glob("checkpoints/*.pth")])


def list_files(stage: Stage) -> Listing:
    return [(folder, _checksums_in(folder)) for folder in folders_of(stage)]


def _checksums_in(folder: str) -> dict[str, int]:
    return {os.path.relpath(path, folder): _checksum(path) for path in checkpoints_in(folder)}


def _checksum(path: Path) -> int:
    """torch's archive ends on a checksum of each of its tensors."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return zlib.crc32(file.read())


class RankedFiles:
    """Made before the state is restored; it refuses a run that would need a file that is gone."""

    def __init__(self, stage: Stage, listing: Listing) -> None:
        self._folders = list(
            zip((folder for folder, _ in listing), folders_of(stage), strict=False)
        )
        self._sources: dict[Path, Path | None] = {}
        for (then, now), (_, files) in zip(self._folders, listing, strict=False):
            present = {_checksum(path): path for path in checkpoints_in(then) + checkpoints_in(now)}
            for name, checksum in files.items():
                target = Path(now, name)
                is_intact = target.is_file() and _checksum(target) == checksum
                self._sources[target] = target if is_intact else present.get(checksum)
        lost = [path for path, source in self._sources.items() if source is None]
        if best := next(filter(earlier_weights.is_best, lost), None):
            _report_lost_best(stage, best)

    def relocate(self, text: str) -> str:
        """A run in another folder must not prune the files of the first."""
        moved = (relocation(then, now)(text) for then, now in self._folders)
        return next((path for path in moved if path != text), text)

    def put_back(self, remove: Callable[[Path], None]) -> None:
        """On rank 0. All are opened first, since one file's source may be another's place."""
        stale = {path: source for path, source in self._sources.items() if source != path}
        sources = {path: source.open("rb") for path, source in stale.items() if source is not None}
        for path in stale:
            remove(path)
        for path, source in sources.items():
            with source, replacing(path) as copy:
                shutil.copyfileobj(source, copy)
        earlier_weights.adopt(self._sources)


def _report_lost_best(stage: Stage, path: Path) -> None:
    problem = f"the runner's `{path.name}` of the time of `ckpt_path` has been replaced or deleted"
    savers = described(stage.callbacks.values(), Checkpoints)
    if any(description.at_end for _, description in savers):
        fix = "resume from the latest checkpoint, or do not load the best epoch at the end"
        raise UnsupportedError(f"{problem}, and the run may end on it", fix=fix)
    notify(f"{problem}, so only a better epoch than that one writes it again")


def set_aside_earlier_best(stage: Stage, remove: Callable[[Path], None]) -> None:
    """After a run that never validated, or an earlier run's `best` would pass for its own."""
    for folder in folders_of(stage):
        for path in filter(earlier_weights.is_best, checkpoints_in(folder)):
            if earlier_weights.predates_run(path):
                remove(path)
