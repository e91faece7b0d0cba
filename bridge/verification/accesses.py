"""Which files a project reads and writes, as a brief run in a scratch folder shows."""

import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bridge.verification.projects import RunnableProject
from bridge.verification.running import prepare
from bridge.verification.scratch.processes import scratch_folder, started
from bridge.verification.side import Side
from bridge.verification.trace import Extent
from bridge.verification.write_targets import written_paths

_EXTENT = Extent(epochs=10, batches=2, validation_batches=4)


@dataclass(frozen=True)
class Accesses:
    """Real paths, each with the folders above it."""

    read: frozenset[Path]
    """By Python. What compiled code reads is not seen."""

    written: frozenset[Path]
    may_be_written: frozenset[str]
    """The names of files and folders that the source writes to, perhaps later in the run."""

    is_whole: bool
    """False if the run failed on its way."""


def observe(project: RunnableProject) -> Accesses:
    with scratch_folder() as scratch:
        side, journal = prepare(project, scratch, _EXTENT, None), scratch / "read"
        before = side.mirror.file_states()
        journal.touch()
        with started(partial(_run, side, journal)) as process:
            process.join()
        written = [
            path for path, state in side.mirror.file_states().items() if before.get(path) != state
        ]
        named = map(os.fsdecode, journal.read_bytes().split(b"\0")[:-1])
        read = [side.mirror.original(Path(os.path.realpath(name))) for name in named]
        code = {path for path in read if path.suffix == ".py" and _is_projects(path)}
        targets = written_paths((file.read_bytes() for file in code), project.settings)
        names = frozenset(part for target in targets for part in Path(target).parts)
        return Accesses(_with_folders(read), _with_folders(written), names, not process.exitcode)


def _is_projects(file: Path) -> bool:
    libraries = (Path(os.__file__).parent, Path(__file__).parents[1])
    is_installed = any(file.is_relative_to(folder.resolve()) for folder in libraries)
    return file.is_file() and not (is_installed or "-packages" in str(file))


def _run(side: Side, journal: Path) -> None:
    """The reads are logged to a file, so that those of loader workers count too."""
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":  # a module with cached bytecode does not open its source
            event, arguments = "open", (getattr(arguments[0], "co_filename", ""), "r", os.O_RDONLY)
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        if (reads or event in ("os.listdir", "os.scandir")) and not isinstance(arguments[0], int):
            os.write(descriptor, os.fsencode(os.path.abspath(arguments[0] or ".")) + b"\0")

    side.run(partial(sys.addaudithook, audit))


def _with_folders(paths: list[Path]) -> frozenset[Path]:
    return frozenset(ancestor for path in set(paths) for ancestor in (path, *path.parents))
