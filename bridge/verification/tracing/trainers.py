"""Giving every Trainer of a process a tracer, and one device."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from bridge.runtime import internals
from bridge.runtime.loop.module import StageModule
from bridge.verification.projects import RunnableProject
from bridge.verification.recording import Recorder, Recording
from bridge.verification.rehearsal.recording import RehearsalRecorder
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.rehearsal.telling import ScoreTeller
from bridge.verification.scripts.following import ScriptFollower
from bridge.verification.trace import Extent
from bridge.verification.tracing.tracer import FULL_PRECISION, Tracer

_ONE_PROCESS = {"devices": 1, "num_nodes": 1, "strategy": "auto", "sync_batchnorm": False}
_PRECISIONS = {"16": "16-mixed", "bf16": "bf16-mixed", "32": FULL_PRECISION, "64": "64-true"}


@dataclass
class TracedTrainers:
    project: RunnableProject
    recording: Recording
    extent: Extent | None
    scenarios: list[Scenario] | None
    follower: ScriptFollower | None

    def __post_init__(self) -> None:
        self._teller = ScoreTeller(self.recording)
        self._depth = 0

    def install(self) -> None:
        """Lightning's entry point for callbacks could not also change a Trainer's devices."""
        for name in ("fit", "validate", "test", "predict"):
            setattr(Trainer, name, self._running(getattr(Trainer, name)))
        Trainer.__init__ = self._constructing(Trainer.__init__)  # type: ignore[method-assign]
        torch.autograd.backward = self._backpropagating(torch.autograd.backward)
        if self.scenarios is not None:
            self._teller.script_callback_metrics()

    def _constructing(self, construct: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(construct)
        def traced(trainer: Trainer, **arguments: Any) -> None:
            changes = _local_settings(arguments)
            self.recording.trace.notes += _describe(self.project.name, arguments, changes)
            construct(trainer, **arguments | changes)
            tracer = Tracer(self.project, self.extent, _precision(arguments), self._record)
            internals.callbacks_of(trainer).insert(0, tracer)

        return traced

    def _record(self, module: LightningModule) -> Recorder:
        recording, name = self.recording, self.project.name
        if self.scenarios is None or self.extent is None:
            recording.current = Recorder(module, recording)
        elif len(recording.trace.stages) > len(self.scenarios):
            raise SystemExit(0)  # it may be training until a score that no rehearsal reaches
        else:
            if not isinstance(module, StageModule):
                self._teller.script_adapters()
            recording.current = RehearsalRecorder(
                module, recording, self.scenarios, self.extent, name
            )
        return recording.current

    def _running(self, run: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run)
        def traced(trainer: Trainer, *arguments: Any, **keywords: Any) -> Any:
            with self._under_trainer():
                result = run(trainer, *arguments, **keywords)
                if (recorder := self.recording.current) is not None:
                    recorder.trace.has_ended = True
                if isinstance(recorder, RehearsalRecorder):
                    recorder.note_checkpoints()
            return result

        return traced

    @contextlib.contextmanager
    def _under_trainer(self) -> Iterator[None]:
        """A callback may run a Trainer of its own, after which the outer one goes on."""
        outer, is_inner = self.recording.current, self._depth > 0
        follower = None if is_inner else self.follower
        self._depth += 1
        try:
            with follower.under_trainer() if follower else contextlib.nullcontext():
                yield
        finally:
            self._depth -= 1
            self.recording.current = outer if is_inner else self.recording.current

    def _backpropagating(self, backward: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(backward)
        def traced(tensors: Any, *arguments: Any, **keywords: Any) -> None:
            if self.recording.current is not None:
                self.recording.current.note_backward(tensors)
            backward(tensors, *arguments, **keywords)

        return traced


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
