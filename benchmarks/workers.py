"""Starting a process for each contestant, and timing them in turns."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASES = ("19.11.1", "20.12", "21.12", "22.04")
_WORKER = ["-m", "benchmarks.worker"]
_SETTINGS = {"PYTHON": sys.executable, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}


def plain_python(contestant: str) -> list[str]:
    return [sys.executable, *_WORKER, contestant]


def real_catalyst(release: str) -> list[str]:
    oracle = str(ROOT / "tests/parity/oracle/catalyst")
    return [oracle, release.replace(".0", "."), *_WORKER, "catalyst"]


def bridge_run(release: str, *flags: str) -> list[str]:
    options = ["--catalyst", release, "--trainer.enable_progress_bar", "false", *flags]
    return [sys.executable, "-m", "bridge", "run", *options]


def bridge(release: str, *flags: str) -> list[str]:
    return [*bridge_run(release, *flags), *_WORKER, "catalyst"]


class Worker:
    def __init__(self, command: list[str]) -> None:
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            cwd=ROOT,
            env=os.environ | _SETTINGS,
        )

    def train(self, task: str, steps: int, epochs: int = 1, stages: int = 1) -> dict[str, float]:
        assert self._process.stdout is not None
        request = {"task": task, "steps": steps, "epochs": epochs, "stages": stages}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            self._errors.seek(0)
            raise RuntimeError(f"{self._process.args!r} failed:\n{self._errors.read()}")
        return json.loads(reply)

    def close(self) -> None:
        self._process.communicate()
        self._errors.close()


@contextlib.contextmanager
def started(commands: Mapping[str, list[str]]) -> Iterator[dict[str, Worker]]:
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(contextlib.closing(Worker(command)))
            for name, command in commands.items()
        }


@dataclass
class Timing:
    """Seconds per step, one figure for each repeat."""

    repeats: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.repeats)

    def describe(self, unit: float, digits: int = 0) -> str:
        low, median, high = (
            it / unit for it in (min(self.repeats), self.median, max(self.repeats))
        )
        return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def time_steps(
    workers: Mapping[str, Worker], task: str, short: int, long: int, repeats: int
) -> dict[str, Timing]:
    """The slope between a short and a long run. Taking turns spreads a machine's moods evenly."""
    timings = {name: Timing([]) for name in workers}
    for worker in workers.values():
        worker.train(task, short)  # imports, caches and compilation
    for _ in range(repeats):
        for name, worker in workers.items():
            first, second = (worker.train(task, it)["seconds"] for it in (short, long))
            timings[name].repeats.append((second - first) / (long - short))
    return timings


def time_ranks(commands: Mapping[str, list[str]], repeats: int) -> dict[str, Timing]:
    """Each figure is a new start of `ranks.py`, since ranks cannot share a pipe of requests."""
    timings = {name: Timing([]) for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            env = os.environ | _SETTINGS
            done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=env)
            figure = re.search(r"^seconds per step: (.+)$", done.stdout, re.MULTILINE)
            if done.returncode or not figure:
                raise RuntimeError(f"{command!r} failed:\n{done.stderr}")
            timings[name].repeats.append(float(figure[1]))
    return timings
