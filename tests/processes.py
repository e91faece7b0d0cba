"""Real processes that start in a fraction of a second: forks of one that has imported torch.

Nothing of bridge is imported before the fork, so each one starts as `python -m bridge` would.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS_ALLOWED = 300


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


def _serve():
    for module in ("lightning", "torch._dynamo", "torch.utils.tensorboard"):
        __import__(module)
    gc.freeze()
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            __import__("torch").seed()  # as unseeded as a new process
            __import__("numpy").random.seed()
            return _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
