"""Reading weights, rates and gradients into a trace. It draws no random numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from bridge.base.numbers import as_number
from bridge.utils.loaders import length_of
from bridge.verification.origins import MOST_WEIGHTS, Origins
from bridge.verification.schedules import Schedule
from bridge.verification.trace import EPOCHS, Epoch, StageTrace, Step, Trace, Weights


@dataclass
class Recording:
    """What the recorders of one process share."""

    trace: Trace
    origins: Origins
    on_first_batch: Callable[[], None]
    current: "Recorder | None" = None


class Recorder:
    """Fills one stage's trace, which joins the project's once there is something in it."""

    def __init__(self, module: nn.Module, recording: Recording) -> None:
        self.trace = StageTrace()
        self.epoch = Epoch()
        self.is_aside = False
        """A script's evaluation is no stage. Set this before the first batch."""
        self.number = 0
        """The stage's, from 1, once it has begun."""
        self.telling_weights: list[torch.Tensor] = []
        """Those by which its epochs are told apart."""
        self._module, self._recording = module, recording
        self._has_begun = False
        self._moved: dict[torch.Tensor, tuple[float, float]] = {}
        self._trained: dict[torch.Tensor, None] = {}
        self._backpropagated: list[float] = []
        self._hook: Any = None
        self._name_lists: dict[tuple[str, ...], tuple[str, ...]] = {}

    def score(self, name: str, measured: float | None = None) -> float | None:
        """What the project is told in place of a metric. Pass a value that is new in this epoch."""
        return None

    def follow_rates(self, schedules: list[Schedule], optimizers: Sequence[Optimizer]) -> None:
        """Called as each batch starts, with what sets the rates."""

    def reach_batch(self, index: int, length: float, trains: bool) -> None:
        """Called after that, with the batch's place in its loader, from 0."""

    def start_batch(self, trains: bool, optimizers: Sequence[Optimizer] = ()) -> None:
        if not self._has_begun:  # only now has every way of loading a checkpoint had its turn
            self._has_begun = True
            self._recording.on_first_batch()
            if self.is_aside:
                self._recording.trace.afterwards.evaluations.append(self.trace)
            else:
                self._begin_stage()
        if trains and self._hook is None:
            self._hook = register_optimizer_step_post_hook(self._note_update)
            self._backpropagated = []

    def _begin_stage(self) -> None:
        self._recording.trace.stages.append(self.trace)
        self.number = len(self._recording.trace.stages)
        self.trace.initial = self.trace.final = self._weights()

    def note_backward(self, loss: Any) -> None:
        if self._hook is not None and (number := as_number(loss)) is not None:
            self._backpropagated.append(number)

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
        total = sum(self._backpropagated) if self._backpropagated else None
        self.epoch.steps.append(Step(loss, rates, norm, total))
        self._trained |= dict.fromkeys(moved)

    def _shared(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """A long run would otherwise hold every name once for each step."""
        return self._name_lists.setdefault(names, names)

    def end_epoch(self, metrics: dict[str, float]) -> None:
        self.epoch.metrics = metrics
        self.trace.epochs.append(self.epoch)
        self.epoch = Epoch()
        self._note_origin()

    def _note_origin(self) -> None:
        self.telling_weights = sorted(self._trained, key=torch.numel)[-MOST_WEIGHTS:]
        self._recording.origins.note(self.telling_weights, (self.number, len(self.trace.epochs)))

    def end_training(self, planned_epochs: float) -> None:
        self._trained = {}
        if self.number:
            self.trace.final = self._weights()

    def break_off(self) -> None:
        """Keep what ran before an exception."""
        if self._hook is not None:
            self.end_step(None)
        if self.epoch.steps:
            self.end_epoch({})
            self.trace.plan[EPOCHS] = len(self.trace.epochs)
        self.end_training(0)

    def _weights(self) -> Weights:
        return {
            name: value.detach().to("cpu", copy=True)
            for name, value in self._module.state_dict().items()
            if isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value)
        }


def length_or_inf(loader: Any) -> float:
    length = length_of(loader)
    return math.inf if length is None else length


def size_of(loader: Any) -> str:
    rows = length_or_inf(getattr(loader, "dataset", None))
    return f"{length_or_inf(loader)} batches of {rows} rows"


def _norm(gradient: torch.Tensor) -> float:
    values = gradient.coalesce().values() if gradient.is_sparse else gradient
    return values.detach().abs().double().norm().item()
