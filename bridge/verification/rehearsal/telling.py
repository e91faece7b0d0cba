"""Putting the scripted scores wherever a plain Lightning port reads its own.

A hosted runner is told them as each loader ends, by `HostedLoop`.
"""

import inspect
import sys
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Any

import torch
from lightning.pytorch import Trainer

from bridge.base.numbers import as_number, numeric_items
from bridge.runtime.continuing.sources import is_project_module
from bridge.runtime.stage import is_training_loader
from bridge.verification.recording import Recording
from bridge.verification.rehearsal.recording import RehearsalRecorder

# Where Catalyst kept an epoch's scores, and so where an adapter offers them to kept callbacks.
_OF_ALL_LOADERS = {"epoch_metrics", "epoch_values"}
_OF_VALIDATION = {"valid_metrics", "valid_values"}
_CATALYSTS_NAMES = _OF_ALL_LOADERS | _OF_VALIDATION
_ENDS_OF_LOADER = ("loader_end", "end_loader", "finish_loader")


class ScoreTeller:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._told: dict[str, torch.Tensor] = {}
        self._classes_seen: set[type] = set()

    def script_callback_metrics(self) -> None:
        """Every callback, scheduler and hook of a Trainer reads its scores here."""
        measured = vars(Trainer)["callback_metrics"].fget
        scripted = property(lambda trainer: self._tell_lightning(measured(trainer)))
        Trainer.callback_metrics = scripted  # type: ignore[method-assign, assignment]

    def _tell_lightning(self, metrics: dict[str, Any]) -> dict[str, Any]:
        if (recorder := self._recording.current) is None:
            return metrics
        for name, value in list(metrics.items()):
            if value is self._told.get(name):
                continue  # Lightning keeps a score through the epochs that do not measure it
            score = recorder.score(name, None if recorder.trace.is_hosted else as_number(value))
            if score is not None:
                device = getattr(value, "device", None)
                metrics[name] = torch.tensor(score, dtype=torch.float64, device=device)
                self._told[name] = metrics[name]
        return metrics

    def script_adapters(self) -> None:
        """Those among the classes that the project has defined so far."""
        for kind in _projects_classes():
            if kind not in self._classes_seen and not _CATALYSTS_NAMES.isdisjoint(_names_in(kind)):
                self._script_reads(kind)
            self._classes_seen.add(kind)

    def _script_reads(self, kind: Any) -> None:
        usual = kind.__getattribute__

        def read(holder: Any, name: str) -> Any:
            value = usual(holder, name)
            if name in _CATALYSTS_NAMES and isinstance(value, dict) and not _is_ending_loader():
                loader = getattr(holder, "valid_loader", None)
                named = loader if isinstance(loader, str) else "valid"
                self._tell_adapter(value, named if name in _OF_VALIDATION else None)
            return value

        kind.__getattribute__ = read

    def _tell_adapter(self, metrics: dict[str, Any], loader: str | None) -> None:
        """Without a loader, they are by loader, or flat with names such as `valid_loss`."""
        recorder = self._recording.current
        if not isinstance(recorder, RehearsalRecorder):
            return
        for key, inner in metrics.items() if loader is None else ():
            if isinstance(inner, dict):
                self._tell_adapter(inner, str(key))
        for key, value in numeric_items(metrics).items():
            name = f"{loader}/{key}" if loader else recorder.scripted_name(key)
            is_new = recorder.is_in_epoch and (recorder.has_validated or is_training_loader(name))
            if is_new and (score := recorder.score(name, value)) is not None:
                metrics[key] = score


def _is_ending_loader() -> bool:
    """The legacy project's callbacks get the measured scores until a loader has ended."""
    names = (frame.f_code.co_name for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return any(name.endswith(_ENDS_OF_LOADER) for name in names)


def _projects_classes() -> Iterator[type]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or "-packages"
        if "-packages" not in file and (name == "__main__" or is_project_module(name)):
            members = list(vars(module).values())
            yield from (
                kind for kind in members if inspect.isclass(kind) and kind.__module__ == name
            )


def _names_in(kind: type) -> Iterator[str]:
    """Those of its attributes, and those that its methods use."""
    yield from (*vars(kind), *inspect.get_annotations(kind))
    for member in vars(kind).values():
        code = getattr(getattr(member, "fget", member), "__code__", None)
        yield from code.co_names if isinstance(code, CodeType) else ()
