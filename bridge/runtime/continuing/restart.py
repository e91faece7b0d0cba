"""Running a script again from the random state that it first began with.

Its logdir may be known only once it has drawn its split and its first weights.
"""

import os
import shlex
import sys

from bridge.notices import notify
from bridge.runtime.continuing.folder import StateFolder
from bridge.runtime.continuing.run import FROM_VARIABLE, Run
from bridge.runtime.coordination import processes, sync_points
from bridge.runtime.loggers.console import say
from bridge.settings import FIRST_ENVIRONMENT, FIRST_FOLDER


def may_help(run: Run, folder: StateFolder) -> bool:
    first = folder.manifest.random_states.values()
    is_other = bool(first) and run.random_state not in first
    return is_other and not run.has_trained and FROM_VARIABLE not in os.environ


def restart(run: Run, folder: StateFolder) -> None:
    """Replace this process by a new one. Returns only if that is impossible."""
    if not (run.is_whole_process and processes.can_start_again()):
        variable = f"{FROM_VARIABLE}={shlex.quote(folder.logdir)}"
        return notify(f"to draw its random numbers as it first did, the command needs {variable}")
    if os.environ.get("RANK", "0") != "0":
        sync_points.exchange("waits to be started again")
    say(f"The command starts again, to draw its random numbers as the run in {folder.logdir} did")
    processes.end_children()
    run.close(has_failed=True)
    sys.stdout.flush()
    sys.stderr.flush()
    os.chdir(FIRST_FOLDER)
    environment = FIRST_ENVIRONMENT | {FROM_VARIABLE: str(folder.root)}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
