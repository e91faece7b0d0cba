"""Values that differ from one process to the next, and say nothing of what is trained."""

import os
import re
import socket
import time
from typing import Any

from bridge.runtime.continuing.sources import Source
from bridge.settings import FIRST_MOMENT

_WEEK = 7 * 24 * 3600
_A_MOMENT_OR_AN_ID = re.compile(
    r"\d{6}|\d\d([-_:.])\d\d\1\d\d|([a-z]\d+[a-z]+\d+){2}|\d[a-z]+\d+[a-z]+\d"
)
_OF_THE_JOB = re.compile(r"job|slurm|pbs|host|node|rank|worker|debug|dir|path|root", re.IGNORECASE)


class Circumstances:
    """A name is that of a variable, or that of an attribute after a dot."""

    def __init__(self, project: Source) -> None:
        self._project = project
        self._variables = {it for name, it in os.environ.items() if name in project.texts}

    def is_from_a_clock(self, name: str, value: Any) -> bool:
        """Or from the process's number."""
        if not isinstance(value, int | float) or isinstance(value, bool):
            return False
        is_measured = isinstance(value, float) and round(value, 5) != value
        return (
            any(abs(value / unit - time.time()) < _WEEK for unit in (1, 1e3, 1e9))
            or (is_measured and max(FIRST_MOMENT, 10) <= value < time.monotonic() + _WEEK)
            or (name in self._project.from_machine and (is_measured or value == os.getpid()))
        )

    def names_a_run(self, name: str, text: str) -> bool:
        """Such as a date, a random id or the host, unless the project spells it out."""
        is_new = name in self._project.from_machine or _A_MOMENT_OR_AN_ID.search(text)
        return text not in self._project.texts and bool(is_new or text == socket.gethostname())

    def is_from_the_job(self, names: set[str], value: Any) -> bool:
        """From the environment, and either about the machine or a switch that stops the process."""
        project, bare = self._project, {it.lstrip(".") for it in names}
        if names & project.from_machine and value == os.cpu_count():
            return True
        is_given = type(value) in (int, str) and str(value) in self._variables
        if not (is_given or names & project.from_environment) or isinstance(value, float):
            return False
        may_stop = bool(bare & project.may_stop) and not bare & project.in_formulas
        return may_stop or any(map(_OF_THE_JOB.search, bare))
