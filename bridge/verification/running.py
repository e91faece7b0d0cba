"""Running both projects side by side, each in a process and a scratch folder of its own."""

import multiprocessing
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from bridge.errors import BridgeError
from bridge.verification.mirror import Mirror
from bridge.verification.projects import Project, move_to
from bridge.verification.side import Side
from bridge.verification.trace import Extent, Trace

_TAIL_LINES = 25
_SECONDS_BETWEEN_LOOKS = 0.05
_OUR_ERROR = "bridge: error: "


class FailedRunError(BridgeError):
    exit_status = 1


def run_both(legacy: Project, migrated: Project, extent: Extent | None) -> tuple[Trace, Trace]:
    with (
        _cleaning_up_on_sigterm(),
        tempfile.TemporaryDirectory(prefix="bridge-scratch-") as scratch,
    ):
        old, new = (_prepare(it, extent, Path(scratch, it.name)) for it in (legacy, migrated))
        with ExitStack() as stack:
            first, second = (stack.enter_context(_started(side)) for side in (old, new))
            # A mistake in the legacy config explains more than the crash of its migration.
            while first.is_alive() and not (second.exitcode and old.began.exists()):
                first.join(_SECONDS_BETWEEN_LOOKS)
            _relay_notices(old)
            _check(old, first.exitcode)
            second.join()
            _check(new, second.exitcode)
        return _read(old), _read(new)


def _prepare(project: Project, extent: Extent | None, folder: Path) -> Side:
    try:
        mirror = Mirror(folder / "root")
        return Side(move_to(mirror, project), mirror, extent, folder)
    except OSError as error:
        problem = f"the {project.name} project cannot be copied to a scratch folder: {error}"
        raise FailedRunError(problem, fix="TMPDIR sets where that is") from error


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _started(side: Side) -> Iterator[BaseProcess]:
    """A fork need not import torch again. It is safe here, as this process has computed nothing."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=side.run, name=side.project.name)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _output_of(side: Side) -> str:
    """With the paths that the user knows."""
    text = side.output.read_text("utf-8", "replace") if side.output.exists() else ""
    return text.replace(str(side.mirror.root), "")


def _relay_notices(side: Side) -> None:
    for line in re.findall(r"^bridge: (?!error: ).*", _output_of(side), re.MULTILINE):
        print(line, file=sys.stderr)


def _check(side: Side, status: int | None) -> None:
    if not status:
        return
    output = _output_of(side)
    if side.project.name == "legacy" and status == BridgeError.exit_status and _OUR_ERROR in output:
        raise BridgeError(output.rpartition(_OUR_ERROR)[2].rstrip())
    tail = "\n".join(f"  {line}" for line in output.strip().splitlines()[-_TAIL_LINES:])
    raise FailedRunError(f"the {side.project.name} project failed with status {status}:\n{tail}")


def _read(side: Side) -> Trace:
    if not side.trace.exists():
        raise FailedRunError(f"the {side.project.name} project ended its process without a trace")
    return torch.load(side.trace, weights_only=False)  # our own file
