"""One side of a rehearsal: it is told its scores and gradients, and its weights are held still."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.optim import Optimizer

from bridge.verification.recording import Recorder
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.rehearsal.watermarks import Watermarks
from bridge.verification.schedules import FastForward, Schedule
from bridge.verification.trace import Extent, StageTrace, Weights

_FIRST_GRADIENT, _LATER_GRADIENTS = 1e6, 1e4


class Rehearsal:
    """The state of a rehearsal that all its stages share."""

    def __init__(self, scenarios: list[Scenario], extent: Extent, written: Collection[str]) -> None:
        self.scenarios, self.extent, self.watermarks = scenarios, extent, Watermarks(written)
        self.stages: list[RehearsalRecorder] = []

    def script_callback_metrics(self) -> None:
        """Every callback, scheduler and hook of a Trainer reads its scores here."""
        measured = vars(Trainer)["callback_metrics"].fget

        def scripted(trainer: Trainer) -> dict[str, torch.Tensor]:
            metrics = measured(trainer)
            for name, score in self.stages[-1].scores().items() if self.stages else ():
                if name in metrics:
                    metrics[name] = metrics[name].new_tensor(score, dtype=torch.float64)
            return metrics

        Trainer.callback_metrics = property(scripted)  # type: ignore[method-assign, assignment]

    def note_checkpoints(self) -> None:
        """Record the checkpoints of the last finished epoch. Some appear only as its stage ends."""
        if self.stages and (epochs := self.stages[-1].trace.epochs):
            epochs[-1].kept = self.watermarks.on_disk(len(self.stages))


class RehearsalRecorder(Recorder):
    def __init__(
        self, module: nn.Module, on_first_batch: Callable[[StageTrace], None], rehearsal: Rehearsal
    ) -> None:
        super().__init__(module, on_first_batch)
        self._rehearsal = rehearsal
        self._scenario = Scenario("", {}, has_gradients=False)
        self._held: dict[torch.Tensor, torch.Tensor] = {}
        self._unmarked: dict[torch.Tensor, torch.Tensor] = {}
        self._gradient_hooks: list[Any] = []
        self._is_in_epoch = False
        self._squared_movement = 0.0
        self._fast_forward: FastForward | None = None
        self._batches_per_epoch = 0

    def scores(self) -> dict[str, float]:
        epoch = len(self.trace.epochs)
        return {
            name: series[min(epoch, len(series) - 1)]
            for name, series in self._scenario.scores.items()
        }

    def start_batch(self, trains: bool) -> None:
        rehearsal = self._rehearsal
        if not self._is_in_epoch:
            rehearsal.note_checkpoints()
            if self not in rehearsal.stages:
                if len(rehearsal.stages) < len(rehearsal.scenarios):
                    self._scenario = rehearsal.scenarios[len(rehearsal.stages)]
                rehearsal.stages.append(self)
                self.trace.starts_from = rehearsal.watermarks.origin_of(self._module)
            self._is_in_epoch = True
        if trains and not self.epoch.steps:
            self._hold_weights()
        super().start_batch(trains)

    def _hold_weights(self) -> None:
        """Freeze the weights for this epoch. Those of two epochs differ only by a watermark."""
        ready = [
            parameter
            for parameter in self._module.parameters()
            if not nn.parameter.is_lazy(parameter)
        ]
        weights = [
            parameter for parameter in ready if parameter.is_floating_point() and parameter.numel()
        ]
        # The largest is the same one on both sides, whatever else their modules hold.
        if (weight := max(weights, key=torch.numel, default=None)) is not None:
            unmarked = self._unmarked.setdefault(weight, weight.detach().clone())
            origin = len(self._rehearsal.stages), len(self.trace.epochs) + 1
            self._rehearsal.watermarks.mark(weight, unmarked, origin)
        self._held = {parameter: parameter.detach().clone() for parameter in weights}
        self._release_gradients()
        self._gradient_hooks = [
            parameter.register_hook(self._script)
            for parameter in weights
            if parameter.requires_grad
        ]

    def _script(self, gradient: torch.Tensor | None) -> torch.Tensor | None:
        if gradient is None or gradient.is_sparse:
            return None if gradient is None else gradient * 0
        size = _LATER_GRADIENTS if self.trace.epochs or self.epoch.steps else _FIRST_GRADIENT
        size = min(size, torch.finfo(gradient.dtype).max) * self._scenario.has_gradients
        return torch.full_like(gradient, size)

    def _release_gradients(self) -> None:
        while self._gradient_hooks:
            self._gradient_hooks.pop().remove()

    def _note_update(self, optimizer: Optimizer, *_: Any) -> None:
        super()._note_update(optimizer)
        self._put_weights_back()

    def _put_weights_back(self) -> None:
        for weight, held in self._held.items():
            self._squared_movement += _squared_norm(weight.data - held)
            weight.data.copy_(held)

    def end_step(self, loss: float | None) -> None:
        self._put_weights_back()
        super().end_step(loss)
        size = sum(map(_squared_norm, self._held.values())) or 1.0
        self.epoch.steps[-1].movement = math.sqrt(self._squared_movement / size)
        self._squared_movement = 0.0

    def follow_rates(self, schedules: list[Schedule], optimizers: Sequence[Optimizer]) -> None:
        if self._scenario.covers_all_steps and self._fast_forward is None:
            self._fast_forward = FastForward(schedules, optimizers, self.trace.skipped_rates)

    def reach_batch(self, index: int, length: float, trains: bool) -> None:
        """A training loader runs one update, skips its middle, and runs one more."""
        extent = self._rehearsal.extent
        run = extent.batches if trains else extent.validation_batches
        watched = run // 2 if trains else 1
        if self._fast_forward is None or index > watched or math.isinf(length):
            return
        self._fast_forward.watch(index)
        self._batches_per_epoch = int(length) if trains else self._batches_per_epoch
        if index == watched:
            skipped = range(watched + 1, watched + 1 + int(length) - run)
            self._fast_forward.skip(len(self.trace.epochs) + 1, skipped, watched, trains)
            self.epoch.skipped_batches += len(skipped) * trains
            self.trace.schedules_batches = self._fast_forward.follows_batches

    def end_epoch(self, metrics: dict[str, float]) -> None:
        super().end_epoch(metrics)
        self._is_in_epoch = False

    def end_training(self, planned_epochs: float) -> None:
        self._release_gradients()
        self._held, self._unmarked = {}, {}
        if self._fast_forward is not None and math.isfinite(planned_epochs):
            left = range(len(self.trace.epochs) + 1, int(planned_epochs) + 1)
            self._fast_forward.run_out(left, max(self._batches_per_epoch, 1))

    def _weights(self) -> Weights:
        """A rehearsal compares only the names of the weights."""
        return dict.fromkeys(self._module.state_dict(), torch.empty(0))


def _squared_norm(values: torch.Tensor) -> float:
    return values.double().square().sum().item()
