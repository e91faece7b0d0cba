"""Real processes that start in a fraction of a second: forks of one that has imported torch.

Nothing of bridge is imported before the fork, so each one starts as `python -m bridge` would.
"""

import atexit
import contextlib
import gc
import importlib
import io
import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = [
    "lightning",
    "torch._dynamo",
    "torch.utils.tensorboard",
    "tensorboard.backend.event_processing.event_accumulator",
    "lightning.pytorch.cli",
    "docstring_parser",
    "typeshed_client",
    "attrs",
    "pytest",
]
SECONDS_ALLOWED = 300
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # a fork has fewer of them to map


class WarmPython:
    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"} | HUGE_PAGES,
        )

    def run(self, argv, cwd, env=None, warm_child=False):
        """Like `subprocess.run` with captured text, for `python SCRIPT` and `python -m MODULE`.

        With `warm_child`, the first Python that the process starts, such as its second rank, is a
        fork too. The two then hash alike, so ranks that must agree on an order need a cold one.
        """
        with tempfile.TemporaryDirectory() as scratch:
            outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
            request = [[argv[1:], cwd, dict(env or os.environ)], outputs, warm_child]
            print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
            status = int(self._server.stdout.readline())
            return subprocess.CompletedProcess(
                argv, status, *(output.read_text() for output in outputs)
            )

    def close(self):
        self._server.communicate()


def _become(words, cwd, env):
    signal.alarm(SECONDS_ALLOWED)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    _redo_what_imports_did()
    is_module = words[0] == "-m"
    first = cwd if is_module else os.path.dirname(os.path.abspath(words[0]))
    sys.path[:1] = [first, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    if env.get("PRETEND_GPUS") or env.get("DEVICE_LOG"):  # a cold Python runs this as it starts
        runpy.run_path(str(Path(__file__).parent / "gpu/sitecustomize.py"))
    sys.argv, sys.orig_argv = words[is_module:], [sys.executable, *words]
    if is_module:
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(words[0], run_name="__main__")


def _redo_what_imports_did():
    import numpy
    import torch
    from lightning.pytorch.utilities import rank_zero_only

    multiprocessing.process.ORIGINAL_DIR = os.getcwd()
    torch.seed()
    numpy.random.seed()
    rank_zero_only.rank = int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", 0)))


def _redirect(outputs):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)


def _fork_a_child_in_advance():
    """Returns in both: nothing in the parent, and in the child the command that `Popen` got."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        with open(reading) as pipe:
            return json.loads(pipe.readline() or os._exit(0))
    os.close(reading)
    execute = subprocess.Popen._execute_child

    def hand_over(popen, argv, executable, preexec_fn, close_fds, pass_fds, cwd, env, *more):
        is_redirected = set(more[3:9]) != {-1}  # the ends of its three streams
        if argv[0] != sys.executable or is_redirected:
            return execute(
                popen, argv, executable, preexec_fn, close_fds, pass_fds, cwd, env, *more
            )
        subprocess.Popen._execute_child = execute
        with open(writing, "w") as pipe:
            command = [argv[1:], cwd or os.getcwd(), dict(env or os.environ)]
            print(json.dumps(command, default=str), file=pipe)
        popen.pid, popen._child_created = child, True

    subprocess.Popen._execute_child = hand_over


def _answer(command, outputs, warm_child, status):
    """Python still reports the ending. After Ctrl-C it also ends the process, by the signal."""
    _redirect(outputs)
    if warm_child:
        command = _fork_a_child_in_advance() or command
    try:
        _become(*command)
    except SystemExit as ending:
        status.append(ending.code if isinstance(ending.code, int) else ending.code is not None)
        raise
    except Exception:
        status.append(1)
        raise
    status.append(0)


def _end_without_teardown(status):
    """The last exit handler. Taking torch's modules apart would take longer than most runs."""
    if status:
        for file in gc.get_objects():  # only what the fork made: the rest is frozen
            if issubclass(type(file), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
                with contextlib.suppress(OSError, ValueError):
                    file.flush()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)


def _import_libraries():
    """Frozen, their objects are left out of each fork's garbage collections."""
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _serve():
    status = []
    atexit.register(_end_without_teardown, status)
    _import_libraries()
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            return _answer(*json.loads(line), status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    status.append(0)


if __name__ == "__main__":
    _serve()
