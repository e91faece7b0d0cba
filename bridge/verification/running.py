"""Running both projects side by side, each in a process and a scratch folder of its own."""

import re
from multiprocessing.connection import wait
from pathlib import Path

import torch

from bridge.errors import BridgeError
from bridge.verification.projects import LEGACY, RunnableProject, move_to
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.scratch.mirror import Mirror
from bridge.verification.scratch.processes import FailedRunError, scratch_folder, started
from bridge.verification.side import Side
from bridge.verification.trace import Extent, Trace

_TAIL_LINES = 25
_SECONDS_BETWEEN_LOOKS = 0.05
_OUR_ERROR = "bridge: error: "
_IF_REFUSED = (
    "compiled code and other programs may write only to new files, by a relative path, in a small "
    "folder of the project; or have Python open the file"
)


def run_both(
    legacy: RunnableProject,
    migrated: RunnableProject,
    extent: Extent | None,
    scenarios: list[Scenario] | None = None,
    doubts_legacy: bool = False,
) -> tuple[Trace, Trace]:
    """A project's failure is in its trace. The other's may then be empty.

    With `doubts_legacy`, that one runs to its end, since its own failure would explain the other's.
    """
    with scratch_folder() as scratch:
        old, new = (
            prepare(project, scratch / project.name, extent, scenarios)
            for project in (legacy, migrated)
        )
        with started(old.run) as first, started(new.run) as second:
            wait([first.sentinel, second.sentinel])
            if first.is_alive():
                second.join()
                migrated_trace = _read(new, second.exitcode)
                # A mistake in the legacy config explains more than the crash of its migration.
                is_needed = doubts_legacy or _is_worth_comparing(migrated_trace, extent)
                while first.is_alive() and (is_needed or not old.began.exists()):
                    first.join(_SECONDS_BETWEEN_LOOKS)
                legacy_trace = Trace() if first.is_alive() else _read(old, first.exitcode)
            else:
                legacy_trace, migrated_trace = _read(old, first.exitcode), Trace()
                if _is_worth_comparing(legacy_trace, extent):
                    second.join()
                    migrated_trace = _read(new, second.exitcode)
        legacy_trace.notices = re.findall(r"^bridge: (?!error: ).*", _output_of(old), re.MULTILINE)
        return legacy_trace, migrated_trace


def _is_worth_comparing(trace: Trace, extent: Extent | None) -> bool:
    return not trace.failure or bool(trace.stages if extent else trace.whole_stages)


def prepare(
    project: RunnableProject, folder: Path, extent: Extent | None, scenarios: list[Scenario] | None
) -> Side:
    try:
        mirror = Mirror(folder / "root")
        return Side(move_to(mirror, project), mirror, extent, folder, scenarios)
    except OSError as error:
        problem = f"the {project.name} project cannot be copied to a scratch folder: {error}"
        raise FailedRunError(problem, fix="TMPDIR sets where that is") from error


def _output_of(side: Side) -> str:
    """With the paths that the user knows."""
    text = side.output.read_text("utf-8", "replace") if side.output.exists() else ""
    return text.replace(str(side.mirror.root), "")


def _read(side: Side, status: int | None) -> Trace:
    name = side.project.name
    if side.began_elsewhere.exists():
        raise FailedRunError(
            f"the {name} project trains in a process of its own, which `verify` cannot follow",
            fix="give it the arguments with which it trains in one process",
        )
    if not (status or side.trace.exists()):
        raise FailedRunError(f"the {name} project ended its process without a trace")
    is_saved = side.trace.exists() and (status or 0) >= 0  # a signal may have cut the file short
    trace = torch.load(side.trace, weights_only=False) if is_saved else Trace()  # our own file
    trace.failure = _failure(side, status) if status else None
    return trace


def _failure(side: Side, status: int) -> BridgeError:
    output = _output_of(side)
    if side.project.name == LEGACY and status == BridgeError.exit_status and _OUR_ERROR in output:
        return BridgeError(output.rpartition(_OUR_ERROR)[2].rstrip())
    tail = "\n".join(f"  {line}" for line in output.strip().splitlines()[-_TAIL_LINES:])
    occasion = "" if side.scenarios is None else " in a rehearsal"
    problem = f"the {side.project.name} project failed{occasion} with status {status}:\n{tail}"
    return FailedRunError(problem, fix=_IF_REFUSED if "Permission denied" in tail else None)
