"""Real processes that start in a fraction of a second: forks of one that has imported torch.

Nothing of bridge is imported before the fork, so each one starts as `python -m bridge` would.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

SECONDS_ALLOWED = 300
LIBRARIES = ["lightning", "torch._dynamo", "torch.utils.tensorboard"]


class WarmPython:
    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )

    def run(self, argv, cwd, env=None):
        """Like `subprocess.run` with captured text, for `python SCRIPT` and `python -m MODULE`."""
        with tempfile.TemporaryDirectory() as scratch:
            outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
            request = [argv[1:], cwd, dict(env or os.environ), outputs]
            print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
            status = int(self._server.stdout.readline())
            return subprocess.CompletedProcess(argv, status, *(it.read_text() for it in outputs))

    def close(self):
        self._server.communicate()


def _become(words, cwd, env, outputs):
    signal.alarm(SECONDS_ALLOWED)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    is_module = words[0] == "-m"
    first = cwd if is_module else os.path.dirname(os.path.abspath(words[0]))
    sys.path[:1] = [first, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv, sys.orig_argv = words[is_module:], [sys.executable, *words]
    if is_module:
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(words[0], run_name="__main__")


def _end_without_teardown(status):
    """The last exit handler. Taking torch's modules apart would take longer than most runs."""
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)


def _preload():
    gc.disable()
    for module in LIBRARIES:
        __import__(module)
    for it in gc.get_objects():
        if type(it) is weakref.finalize:
            it.atexit = False  # these unregister torch's operators
    gc.freeze()
    gc.enable()


def _answer(request, status):
    """Python still reports the ending. After Ctrl-C it also ends the process, by the signal."""
    __import__("torch").seed()  # as unseeded as a new process
    __import__("numpy").random.seed()
    try:
        _become(*request)
    except SystemExit as ending:
        status.append(ending.code if isinstance(ending.code, int) else ending.code is not None)
        raise
    except Exception:
        status.append(1)
        raise
    status.append(0)


def _serve():
    status = []
    atexit.register(_end_without_teardown, status)
    _preload()
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            return _answer(json.loads(line), status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    status.append(0)


if __name__ == "__main__":
    _serve()
