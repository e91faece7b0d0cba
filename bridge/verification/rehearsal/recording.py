"""One side of a rehearsal: it is told its scores and gradients, and its weights are held still."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from bridge.verification.origins import first_values
from bridge.verification.recording import Recorder, Recording
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.schedules import FastForward, Schedule
from bridge.verification.trace import Extent, Weights

_FIRST_GRADIENT, _LATER_GRADIENTS = 1e6, 1e4


class RehearsalRecorder(Recorder):
    """`scenarios` has one for each stage, and `side` is the project's name."""

    def __init__(
        self,
        module: nn.Module,
        recording: Recording,
        scenarios: list[Scenario],
        extent: Extent,
        side: str,
    ) -> None:
        super().__init__(module, recording)
        self._scenarios, self._extent, self._side = scenarios, extent, side
        self._scenario = Scenario("", {}, has_gradients=False)
        self._measured_in: dict[str, set[int]] = defaultdict(set)
        self._held: dict[torch.Tensor, torch.Tensor] = {}
        self._unmarked: dict[torch.Tensor, torch.Tensor] = {}
        self._gradient_hooks: list[Any] = []
        self.is_in_epoch = self.has_validated = False
        self._squared_movement = 0.0
        self._fast_forward: FastForward | None = None
        self._batches_per_epoch = 0

    def score(self, name: str, measured: float | None = None) -> float | None:
        """A metric gets its next score when it is measured again, which may be epochs later."""
        series, epochs = self._scenario.scores.get(name), self._measured_in[name]
        if series is None or (measured is not None and math.isinf(measured)):  # a placeholder
            return None
        if measured is not None:
            epochs.add(len(self.trace.epochs))
        return series[min(len(epochs), len(series)) - 1] if epochs else None

    def scripted_name(self, flat_name: str) -> str:
        """`valid/loss` for `valid_loss`."""
        spelled = (name for name in self._scenario.scores if name.replace("/", "_", 1) == flat_name)
        return next(spelled, flat_name)

    def note_checkpoints(self) -> None:
        """Record those of the last finished epoch. Some appear only as the stage ends."""
        if self.number and self.trace.epochs:
            self.trace.epochs[-1].kept = self._recording.origins.on_disk(self.number)

    def _begin_stage(self) -> None:
        super()._begin_stage()
        if self.number <= len(self._scenarios):
            self._scenario = self._scenarios[self.number - 1]
        self.trace.starts_from = self._recording.origins.origin_of(self._module)

    def start_batch(self, trains: bool, optimizers: Sequence[Optimizer] = ()) -> None:
        super().start_batch(trains)
        if not self.is_in_epoch:
            self.note_checkpoints()
            self.is_in_epoch, self.has_validated = True, False
        self.has_validated |= not trains
        if trains and not self.epoch.steps:
            self._mark_weights()
            self._hold_weights(optimizers)

    def _mark_weights(self) -> None:
        """The weights of two epochs differ only by this watermark."""
        named = self._module.state_dict(keep_vars=True)
        for name in self._scenario.marked.get(self._side, ()):
            if (weight := named.get(name)) is not None and weight not in self._unmarked:
                self._unmarked[weight] = first_values(weight)
        self.telling_weights = list(self._unmarked)
        self._recording.origins.mark(self._unmarked, (self.number, len(self.trace.epochs) + 1))

    def _note_origin(self) -> None:
        """The watermark has done that."""

    def _hold_weights(self, optimizers: Sequence[Optimizer]) -> None:
        """For this epoch. An optimizer may also train a loss, which is outside the module."""
        groups = (group for optimizer in optimizers for group in optimizer.param_groups)
        optimized = (parameter for group in groups for parameter in group["params"])
        weights = [
            weight
            for weight in dict.fromkeys([*self._module.parameters(), *optimized])
            if not nn.parameter.is_lazy(weight) and weight.is_floating_point() and weight.numel()
        ]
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
        size = sum(map(_squared_norm, self._unmarked)) or 1.0  # a port may hold other weights too
        self.epoch.steps[-1].movement = math.sqrt(self._squared_movement / size)
        self._squared_movement = 0.0

    def follow_rates(self, schedules: list[Schedule], optimizers: Sequence[Optimizer]) -> None:
        if self._scenario.covers_all_steps and self._fast_forward is None:
            self._fast_forward = FastForward(schedules, optimizers, self.trace.skipped_rates)

    def reach_batch(self, index: int, length: float, trains: bool) -> None:
        """A training loader runs one update, skips its middle, and runs one more."""
        most = self._extent.batches if trains else self._extent.validation_batches
        run, watched = most or length, most // 2 if trains and most else 1
        if self._fast_forward is None or index > watched or math.isinf(length):
            return
        self._fast_forward.watch(index)
        self._batches_per_epoch = int(length) if trains else self._batches_per_epoch
        if index == watched:
            skipped = range(watched + 1, watched + 1 + int(length - run))
            self._fast_forward.skip(len(self.trace.epochs) + 1, skipped, watched, trains)
            self.epoch.skipped_batches += len(skipped) * trains
            self.trace.schedules_batches = self._fast_forward.follows_batches

    def end_epoch(self, metrics: dict[str, float]) -> None:
        super().end_epoch(metrics)
        self.is_in_epoch = False

    def end_training(self, planned_epochs: float) -> None:
        self._release_gradients()
        self._held, self._unmarked = {}, {}
        if self._fast_forward is not None and math.isfinite(planned_epochs):
            left = range(len(self.trace.epochs) + 1, int(planned_epochs) + 1)
            self._fast_forward.run_out(left, max(self._batches_per_epoch, 1))

    def _weights(self) -> Weights:
        """A rehearsal compares no weights."""
        return {}


def _squared_norm(values: torch.Tensor) -> float:
    return values.double().square().sum().item()
