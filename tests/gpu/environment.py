"""Environments for the processes of a test: `command("fit", ..., env=with_gpus(2))`."""

import os
from pathlib import Path


def with_gpus(pretend, env=None, log=None):
    """`env`, or ours, with so many pretend GPUs. With 0, a process sees the machine's own.

    `log` is a file for `device_log.read`.
    """
    env = dict(env or os.environ)
    paths = filter(None, [str(Path(__file__).parent), env.get("PYTHONPATH")])
    return env | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PRETEND_GPUS": str(pretend or ""),
        "DEVICE_LOG": os.path.abspath(log) if log else "",
    }
