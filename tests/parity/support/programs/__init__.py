"""Calls of Catalyst's programs, for the cases under `tests/programs`. They know no framework."""

import importlib
import shlex
import sys

MODULES = {
    "catalyst-dl": "catalyst.dl.__main__",
    "catalyst-data": "catalyst.data.__main__",
    "catalyst-contrib": "catalyst.contrib.__main__",
    "catalyst-run": "catalyst.contrib.scripts.run",
    "catalyst-tune": "catalyst.contrib.scripts.tune",
}


def call(line):
    """Run a command line in this process, as its console script would."""
    sys.argv = shlex.split(line)
    importlib.import_module(MODULES[sys.argv[0]]).main()
