"""One side's process: the project's own command, seeded, on one device, and traced."""

import functools
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from bridge.runtime import internals
from bridge.utils.seeding import set_global_seed
from bridge.verification.projects import RunnableProject
from bridge.verification.recording import Recorder
from bridge.verification.rehearsal.recording import Rehearsal, RehearsalRecorder
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.scratch.mirror import Mirror
from bridge.verification.scratch.processes import confine
from bridge.verification.trace import Extent, StageTrace, Trace
from bridge.verification.tracers import FULL_PRECISION, Tracer

_SEED = 0
"""For a project that does not seed itself."""

_ONE_PROCESS = {"devices": 1, "num_nodes": 1, "strategy": "auto", "sync_batchnorm": False}
_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_NTASKS", "TORCHELASTIC_RUN_ID")
_PRECISIONS = {"16": "16-mixed", "bf16": "bf16-mixed", "32": FULL_PRECISION, "64": "64-true"}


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
    def trace(self) -> Path:
        return self.results / "trace.pt"

    def run(self, when_confined: Callable[[], None] = lambda: None) -> None:
        """This takes the process over for good."""
        self._redirect_output()
        self._set_environment()
        self._enter_project()
        written = confine(self.mirror, self.results).changed
        trace, rehearsal = Trace(), None
        if self.scenarios is not None and self.extent is not None:
            rehearsal = Rehearsal(self.scenarios, self.extent, written)
            rehearsal.script_callback_metrics()
        self._trace_every_trainer(trace, rehearsal)
        torch.set_num_threads(max(torch.get_num_threads() // 2, 1))  # the other side runs too
        set_global_seed(_SEED)
        when_confined()
        try:
            _run_as_python(self.project.command)
        except SystemExit as leaving:
            if leaving.code:
                raise
        if rehearsal is not None:
            rehearsal.note_checkpoints()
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

    def _enter_project(self) -> None:
        """The path becomes what Python would have made it in the project's folder."""
        given = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        stale = {"", os.getcwd(), *map(os.path.abspath, given)}
        os.chdir(self.project.folder)
        os.environ["PWD"] = os.getcwd()
        kept = [entry for entry in sys.path if entry not in stale]
        sys.path[:] = [os.getcwd(), *map(os.path.abspath, given), *kept]
        importlib.invalidate_caches()

    def _trace_every_trainer(self, trace: Trace, rehearsal: Rehearsal | None) -> None:
        """Lightning's entry point for callbacks could not also change a Trainer's devices."""
        construct = Trainer.__init__

        def keep(stage: StageTrace) -> None:
            trace.stages.append(stage)
            self.began.touch()

        def record(module: LightningModule) -> Recorder:
            return (
                RehearsalRecorder(module, keep, rehearsal) if rehearsal else Recorder(module, keep)
            )

        @functools.wraps(construct)
        def traced(trainer: Trainer, **arguments: Any) -> None:
            precision = _precision(arguments)
            changes = _local_settings(arguments)
            trace.notes += _describe(self.project.name, arguments, changes)
            construct(trainer, **arguments | changes)
            internals.callbacks_of(trainer).insert(0, Tracer(self.extent, precision, record))

        Trainer.__init__ = traced  # type: ignore[method-assign, assignment]


def _precision(arguments: dict[str, Any]) -> str | None:
    given = arguments.get("precision")
    return None if given is None else _PRECISIONS.get(str(given), str(given))


def _local_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    if torch.cuda.is_available() and arguments.get("accelerator") != "cpu":
        return _ONE_PROCESS | {"deterministic": "warn", "benchmark": False}
    is_mixed = (_precision(arguments) or "").endswith("-mixed")
    return (
        _ONE_PROCESS | {"accelerator": "cpu"} | ({"precision": FULL_PRECISION} if is_mixed else {})
    )


def _describe(name: str, arguments: dict[str, Any], changes: dict[str, Any]) -> list[str]:
    return [
        f"the {name} project ran with `{key}: {value}`, not `{arguments[key]}`"
        for key, value in changes.items()
        if arguments.get(key) not in (None, "auto", value)
    ]


def _run_as_python(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = list(words)
        runpy.run_path(os.path.abspath(words[0]), run_name="__main__")
