"""Seeing which epoch's weights a script goes on with, and which files it writes itself."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from bridge.verification.projects import RunnableProject
from bridge.verification.recording import Recording
from bridge.verification.scratch.mirror import Mirror
from bridge.verification.scripts.saved_files import arrays_in
from bridge.verification.trace import Origin

_LIBRARIES = ("torch", "lightning", "torchmetrics", "bridge")


class ScriptFollower:
    """`written` holds the paths that the project has changed, and grows as it runs."""

    def __init__(
        self,
        project: RunnableProject,
        mirror: Mirror,
        recording: Recording,
        written: Collection[str],
    ) -> None:
        self._project, self._mirror = project, mirror
        self._recording, self._written = recording, written
        self._afterwards = recording.trace.afterwards
        self._written_by_trainers: set[str] = set()
        self._stages_before_trainer: int | None = None
        self._last_trained: list[torch.Tensor] = []

    def install(self) -> None:
        register_module_forward_pre_hook(self._note_forward)
        torch.save = self._noting_saves(torch.save)
        nn.Module.state_dict = self._noting_reads(nn.Module.state_dict)  # type: ignore[method-assign]

    @property
    def _is_training(self) -> bool:
        before = self._stages_before_trainer
        return before is not None and len(self._recording.trace.stages) > before

    @contextlib.contextmanager
    def under_trainer(self) -> Iterator[None]:
        afterwards, files = self._afterwards, set(self._written)
        predicted, saved = set(afterwards.predicted_with), set(afterwards.saved)
        left = self._recording.origins.origin_of(self._last_trained)
        self._stages_before_trainer = len(self._recording.trace.stages)
        self._note_calling_lines()
        try:
            yield
        finally:
            if self._is_training:  # a sanity check before its first batch was no prediction
                afterwards.predicted_with, afterwards.saved = predicted, saved
                afterwards.left_in_model.update(filter(None, [left]))
                self._last_trained = getattr(self._recording.current, "telling_weights", [])
            self._written_by_trainers |= set(self._written) - files
            self._stages_before_trainer = None

    def _note_calling_lines(self) -> None:
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_filename == str(self._project.script):
                self._afterwards.calling_lines.add(frame.f_lineno)

    def _note(self, origins: set[Origin], holder: Any) -> None:
        is_watched = self._recording.trace.stages and not self._is_training
        if is_watched and not (torch.jit.is_tracing() or torch.compiler.is_compiling()):
            origins.update(filter(None, [self._recording.origins.origin_of(holder)]))

    def _note_forward(self, module: nn.Module, inputs: Any) -> None:
        """Each layer is asked for its own weights, so a part of the model counts too."""
        if not self._is_training:
            self._note(self._afterwards.predicted_with, list(module.parameters(recurse=False)))

    def _noting_saves(self, save: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(save)
        def noted(obj: Any, *arguments: Any, **keywords: Any) -> None:
            if self._stages_before_trainer is None:
                self._note(self._afterwards.saved, obj)
            save(obj, *arguments, **keywords)

        return noted

    def _noting_reads(self, state_dict: Callable[..., Any]) -> Callable[..., Any]:
        """The script's own call of `state_dict` stands for any way of saving what it returns."""

        @functools.wraps(state_dict)
        def noted(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
            caller = getattr(inspect.currentframe(), "f_back", None)
            package = caller.f_globals.get("__name__", "").partition(".")[0] if caller else ""
            if self._stages_before_trainer is None and package not in _LIBRARIES:
                self._note(self._afterwards.saved, module)
            return state_dict(module, *arguments, **keywords)

        return noted

    def finish(self, reads_files: bool) -> None:
        self._note(self._afterwards.left_in_model, self._last_trained)
        self._stages_before_trainer = -1  # saving the trace is not the script's doing
        folder = self._mirror.original(self._project.folder)
        for path in sorted(set(self._written) - self._written_by_trainers) if reads_files else ():
            if (arrays := arrays_in(Path(path))) is not None:
                is_inside = Path(path).is_relative_to(folder)
                self._afterwards.files[os.path.relpath(path, folder) if is_inside else path] = (
                    arrays
                )
