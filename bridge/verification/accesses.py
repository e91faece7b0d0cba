"""Which files a project reads and writes, as a brief run in a scratch folder shows."""

import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bridge.verification.projects import Project
from bridge.verification.running import prepare
from bridge.verification.scratch.processes import scratch_folder, started
from bridge.verification.side import Side
from bridge.verification.trace import Extent

_EXTENT = Extent(epochs=10, batches=2, validation_batches=4)


@dataclass(frozen=True)
class Accesses:
    """Real paths, each with the folders above it."""

    read: frozenset[Path]
    """By Python. What compiled code reads is not seen."""

    written: frozenset[Path]
    is_whole: bool
    """False if the run failed on its way."""


def observe(project: Project) -> Accesses:
    with scratch_folder() as scratch:
        side, journal = prepare(project, scratch, _EXTENT, None), scratch / "read"
        before = side.mirror.survey()
        journal.touch()
        with started(partial(_run, side, journal)) as process:
            process.join()
        written = [path for path, it in side.mirror.survey().items() if before.get(path) != it]
        named = map(os.fsdecode, journal.read_bytes().split(b"\0")[:-1])
        read = [side.mirror.original(Path(os.path.realpath(it))) for it in named]
        return Accesses(_with_folders(read), _with_folders(written), not process.exitcode)


def _run(side: Side, journal: Path) -> None:
    """A file, unlike a set, also hears of what loader workers read."""
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        if (reads or event in ("os.listdir", "os.scandir")) and not isinstance(arguments[0], int):
            os.write(descriptor, os.fsencode(os.path.abspath(arguments[0] or ".")) + b"\0")

    side.run(partial(sys.addaudithook, audit))


def _with_folders(paths: list[Path]) -> frozenset[Path]:
    return frozenset(it for path in set(paths) for it in (path, *path.parents))
