"""One side's process: the project's own command, seeded, on one device, and traced."""

import importlib
import os
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from bridge.settings import run_settings
from bridge.verification.libraries import (
    seed_everything_alike,
    serve_earlier_names,
    trust_cached_sources,
)
from bridge.verification.origins import Origins
from bridge.verification.projects import RunnableProject
from bridge.verification.recording import Recording
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.scratch.mirror import Mirror
from bridge.verification.scratch.processes import confine
from bridge.verification.scripts.following import ScriptFollower
from bridge.verification.trace import Extent, Trace
from bridge.verification.tracing.trainers import TracedTrainers

_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_NTASKS", "TORCHELASTIC_RUN_ID")


@dataclass(frozen=True)
class Side:
    project: RunnableProject
    """As it is in the mirror."""

    mirror: Mirror
    extent: Extent | None
    results: Path
    """A folder for the mirror and the files below."""

    scenarios: list[Scenario] | None = None
    """One for each stage, if this is a rehearsal."""

    @property
    def output(self) -> Path:
        return self.results / "output.txt"

    @property
    def began(self) -> Path:
        """Exists once a batch has started, and so once the config has been accepted."""
        return self.results / "began"

    @property
    def began_elsewhere(self) -> Path:
        """Exists once a batch has started in a fork, whose trace is lost."""
        return self.results / "began-elsewhere"

    @property
    def trace(self) -> Path:
        return self.results / "trace.pt"

    def run(self, when_confined: Callable[[], None] = lambda: None) -> None:
        """This takes the process over for good."""
        self._redirect_output()
        self._set_environment()
        self._enter_project()
        written = confine(self.mirror, self.results).changed
        trace, process = Trace(), os.getpid()

        def note_first_batch() -> None:
            (self.began if os.getpid() == process else self.began_elsewhere).touch()

        recording = Recording(trace, Origins(written), note_first_batch)
        follower = None
        if self.project.is_script:
            follower = ScriptFollower(self.project, self.mirror, recording, written)
            follower.install()
        TracedTrainers(self.project, recording, self.extent, self.scenarios, follower).install()
        run_settings.saves_progress = False
        trust_cached_sources()
        serve_earlier_names(trace.notes)
        torch.set_num_threads(max(torch.get_num_threads() // 2, 1))  # the other side runs too
        seed_everything_alike()
        when_confined()
        try:
            _run_as_python(self.project.command)
        except SystemExit as leaving:
            if leaving.code:
                raise
        finally:  # the stages before a failure are evidence too
            if follower is not None:
                follower.finish(reads_files=self.scenarios is None)
            torch.save(trace, self.trace)

    def _redirect_output(self) -> None:
        descriptor = os.open(self.output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for number, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(descriptor, number)
            stream = os.fdopen(number, "w", 1, "utf-8", "backslashreplace", closefd=False)
            setattr(sys, name, stream)

    def _set_environment(self) -> None:
        for name in _LAUNCHER_VARIABLES:
            os.environ.pop(name, None)
        devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        os.environ["CUDA_VISIBLE_DEVICES"] = devices.split(",")[0]
        os.environ["MPLBACKEND"] = "Agg"  # or `plt.show()` waits for someone to close its window

    def _enter_project(self) -> None:
        """The path becomes what Python would have made it in the project's folder."""
        given = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        stale = {"", os.getcwd(), *map(os.path.abspath, given)}
        os.chdir(self.project.folder)
        os.environ["PWD"] = os.getcwd()
        kept = [entry for entry in sys.path if entry not in stale]
        first = self.project.script.parent if self.project.script else self.project.folder
        sys.path[:] = [str(first), *map(os.path.abspath, given), *kept]
        importlib.invalidate_caches()


def _run_as_python(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = list(words)
        runpy.run_path(os.path.abspath(words[0]), run_name="__main__")
