"""Values that differ from one process to the next: clocks, run names, and the job's environment."""

import os
import re
import socket
import time
from typing import Any

from bridge.runtime.continuing.sources import Source
from bridge.settings import FIRST_MOMENT

_WEEK = 7 * 24 * 3600
_TIMESTAMP_OR_ID = re.compile(
    r"\d{6}|\d\d([-_:.])\d\d\1\d\d|([a-z]\d+[a-z]+\d+){2}|\d[a-z]+\d+[a-z]+\d"
)
_JOB_WORDS = re.compile(r"job|slurm|pbs|host|node|rank|worker|debug|dir|path|root", re.IGNORECASE)


class VolatileValues:
    """A name is that of a variable, or that of an attribute with its leading dot."""

    def __init__(self, project: Source) -> None:
        self._project = project
        self._variables = {value for name, value in os.environ.items() if name in project.texts}

    def is_time_or_pid(self, name: str, value: Any) -> bool:
        if not isinstance(value, int | float) or isinstance(value, bool):
            return False
        is_measured = isinstance(value, float) and round(value, 5) != value
        return (
            any(abs(value / unit - time.time()) < _WEEK for unit in (1, 1e3, 1e9))
            or (is_measured and max(FIRST_MOMENT, 10) <= value < time.monotonic() + _WEEK)
            or (name in self._project.from_machine and (is_measured or value == os.getpid()))
        )

    def is_run_name(self, name: str, text: str) -> bool:
        """Such as a date, a random id or the host, unless the project spells it out."""
        is_generated = name in self._project.from_machine or _TIMESTAMP_OR_ID.search(text)
        is_literal = text in self._project.texts
        return not is_literal and bool(is_generated or text == socket.gethostname())

    def is_cpu_count(self, names: set[str], value: Any) -> bool:
        return bool(names & self._project.from_machine) and value == os.cpu_count()

    def describes_the_job(self, names: set[str], value: Any) -> bool:
        """It is from the environment, and seems to name the job or to stop the process."""
        project, bare = self._project, {name.lstrip(".") for name in names}
        is_given = type(value) in (int, str) and str(value) in self._variables
        if not (is_given or names & project.from_environment) or isinstance(value, float):
            return False
        may_stop = bool(bare & project.may_stop) and not bare & project.in_formulas
        is_id = type(value) is str and is_given and self.is_run_name("", value)
        return may_stop or is_id or any(map(_JOB_WORDS.search, bare))
