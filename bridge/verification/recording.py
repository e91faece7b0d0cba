"""Reading weights, rates and gradients into a trace. It draws no random numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from bridge.base.numbers import as_number
from bridge.verification.schedules import Schedule
from bridge.verification.trace import Epoch, StageTrace, Step, Weights


class Recorder:
    """Fills one stage's trace. `on_first_batch` is told of it once there is something in it."""

    def __init__(self, module: nn.Module, on_first_batch: Callable[[StageTrace], None]) -> None:
        self.trace = StageTrace()
        self.epoch = Epoch()
        self._module, self._on_first_batch = module, on_first_batch
        self._has_begun = False
        self._moved: dict[torch.Tensor, tuple[float, float]] = {}
        self._hook: Any = None
        self._name_lists: dict[tuple[str, ...], tuple[str, ...]] = {}

    def scores(self) -> dict[str, float]:
        """What the project is told in place of this epoch's metrics."""
        return {}

    def follow_rates(self, schedules: list[Schedule], optimizers: Sequence[Optimizer]) -> None:
        """Called as each batch starts, with what sets the rates."""

    def reach_batch(self, index: int, length: float, trains: bool) -> None:
        """Called after that, with the batch's place in its loader, from 0."""

    def start_batch(self, trains: bool) -> None:
        if not self._has_begun:  # only now has every way of loading a checkpoint had its turn
            self._has_begun = True
            self.trace.initial = self.trace.final = self._weights()
            self._on_first_batch(self.trace)
        if trains and self._hook is None:
            self._hook = register_optimizer_step_post_hook(self._note_update)

    def _note_update(self, optimizer: Optimizer, *_: Any) -> None:
        """After the step, since Lightning computes and clips the gradients inside it."""
        for group in optimizer.param_groups:
            rate = as_number(group.get("lr"))
            for parameter in group["params"]:
                if parameter.grad is not None:
                    norm = _norm(parameter.grad)
                    self._moved[parameter] = math.nan if rate is None else rate, norm

    def end_step(self, loss: float | None) -> None:
        self._hook.remove()
        moved, self._moved, self._hook = self._moved, {}, None
        names: dict[torch.Tensor, str] = {
            weight: name for name, weight in self._module.named_parameters()
        }
        by_rate: dict[float, list[str]] = {}
        for parameter, (rate, _) in moved.items():
            by_rate.setdefault(rate, []).append(names.get(parameter, ""))
        rates = [(rate, self._shared(tuple(listed))) for rate, listed in by_rate.items()]
        norm = math.hypot(*(norm for _, norm in moved.values())) if moved else None
        self.epoch.steps.append(Step(loss, rates, norm))

    def _shared(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """A long run would otherwise hold every name once for each step."""
        return self._name_lists.setdefault(names, names)

    def end_epoch(self, metrics: dict[str, float]) -> None:
        self.epoch.metrics = metrics
        self.trace.epochs.append(self.epoch)
        self.epoch = Epoch()

    def end_training(self, planned_epochs: float) -> None:
        self.trace.final = self._weights()

    def _weights(self) -> Weights:
        return {
            name: value.detach().to("cpu", copy=True)
            for name, value in self._module.state_dict().items()
            if isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value)
        }


def _norm(gradient: torch.Tensor) -> float:
    values = gradient.coalesce().values() if gradient.is_sparse else gradient
    return values.detach().abs().double().norm().item()
