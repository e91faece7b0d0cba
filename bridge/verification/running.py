"""Running both projects side by side, each in a process and a scratch folder of its own."""

import re
import sys
from pathlib import Path

import torch

from bridge.errors import BridgeError
from bridge.verification.projects import RunnableProject, move_to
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
) -> tuple[Trace, Trace]:
    with scratch_folder() as scratch:
        old, new = (
            prepare(project, scratch / project.name, extent, scenarios)
            for project in (legacy, migrated)
        )
        with started(old.run) as first, started(new.run) as second:
            # A mistake in the legacy config explains more than the crash of its migration.
            while first.is_alive() and not (second.exitcode and old.began.exists()):
                first.join(_SECONDS_BETWEEN_LOOKS)
            if scenarios is None:
                _relay_notices(old)
            _check(old, first.exitcode)
            second.join()
            _check(new, second.exitcode)
        return _read(old), _read(new)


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
    occasion = "" if side.scenarios is None else " in a rehearsal"
    problem = f"the {side.project.name} project failed{occasion} with status {status}:\n{tail}"
    raise FailedRunError(problem, fix=_IF_REFUSED if "Permission denied" in tail else None)


def _read(side: Side) -> Trace:
    if not side.trace.exists():
        raise FailedRunError(f"the {side.project.name} project ended its process without a trace")
    return torch.load(side.trace, weights_only=False)  # our own file
