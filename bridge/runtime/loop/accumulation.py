"""The Trainer's `accumulate_grad_batches`, for a runner that steps and clears after each batch.

The runner's code runs unchanged. Each optimizer's steps are skipped until its window is full. Since
the runner clears the gradients all the same, their sums are kept here and put back before each
backward pass. So whatever it does between the last backward pass and the step, it does to the sum.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from bridge.descriptions.optimization import Optimization
from bridge.errors import UnsupportedError, UsageError
from bridge.runtime import internals
from bridge.runtime.events import described, users_calling_line
from bridge.utils.optimizers import stepped_by


@dataclass
class _SkippedStep:
    optimizer: Any
    rates: list[Any]
    preparations: list[Callable[[], None]] = field(default_factory=list)


class GradientAccumulator:
    def __init__(self, batches_per_step: int) -> None:
        self.batches_per_step = batches_per_step
        self._is_last_batch = True
        self.may_flush = True
        """False if the project clips, which a step outside its batches would miss."""
        self._steps_in_window: Counter[int] = Counter()
        self._sums: dict[Tensor, Tensor] = {}
        self._copies: dict[Tensor, Tensor] = {}
        self._last_gradients: dict[Tensor, tuple[Tensor, int]] = {}
        self._skipped: dict[int, _SkippedStep] = {}
        self._preparations: dict[int, list[Callable[[], None]]] = {}
        self._unstepped_backward: str | None = None
        self._has_run_backward = False

    def refuse_accumulating_callbacks(self, callbacks: Iterable[Any]) -> None:
        for callback, description in described(callbacks, Optimization):
            if description.batches_per_step > 1:
                raise self._asked_twice(f"`accumulation_steps` of {type(callback).__name__}")

    def _asked_twice(self, place: str) -> UsageError:
        return UsageError(
            "gradients would be accumulated twice: by the Trainer's "
            f"`accumulate_grad_batches={self.batches_per_step}`, and by {place}",
            fix="keep one of the two",
        )

    def start_batch(self, is_last: bool) -> None:
        """As in Lightning, the last batch of a loader closes its window, however short."""
        self._is_last_batch, self._has_run_backward = is_last, False

    def end_batch(self) -> None:
        self._is_last_batch = True  # a step outside any batch is made at once
        self._copies.clear()

    def skips_step(self, optimizer: Any) -> bool:
        """Counted for each optimizer, since some step only in every other batch."""
        is_full = self._steps_in_window[id(optimizer)] + 1 >= self.batches_per_step
        return not (self._is_last_batch or is_full)

    # Backward passes

    def before_backward(self, losses: list[Tensor]) -> list[Tensor]:
        """Returns the losses to run it on."""
        was_never_cleared = any(map(self._is_as_backward_left_it, self._last_gradients))
        if self._unstepped_backward and not self._has_run_backward and was_never_cleared:
            place = f"the backward pass at {self._unstepped_backward}, which no step followed"
            raise self._asked_twice(place)
        self._has_run_backward, self._unstepped_backward = True, users_calling_line()
        self._put_sums_back(self._sums)
        return [loss / self.batches_per_step for loss in losses]

    def after_backward(self, parameters: Iterable[Tensor]) -> None:
        gradients = {
            parameter: parameter.grad for parameter in parameters if parameter.grad is not None
        }
        self._last_gradients = {
            parameter: (gradient, internals.count_writes(gradient))
            for parameter, gradient in gradients.items()
        }
        if not self._is_last_batch:  # a copy, since the runner may clip or zero them in place
            self._copies = {key: gradient.detach().clone() for key, gradient in gradients.items()}

    def _is_as_backward_left_it(self, parameter: Tensor) -> bool:
        if parameter not in self._last_gradients:
            return False
        gradient, writes = self._last_gradients[parameter]
        return parameter.grad is gradient and internals.count_writes(gradient) == writes

    def _put_sums_back(self, parameters: Iterable[Tensor]) -> None:
        for parameter in parameters:
            may_lack_sum = parameter in self._sums and not self._is_as_backward_left_it(parameter)
            if may_lack_sum and _is_cleared(parameter):
                parameter.grad = self._sums[parameter].clone()

    # Steps

    def prepare_step(self, optimizer: Any, preparation: Callable[[], None]) -> None:
        """Keep what must precede a step that is about to be skipped, in case `flush` makes it."""
        self._preparations.setdefault(id(optimizer), []).append(preparation)

    def before_step(self, optimizer: Any, has_closure: bool) -> bool:
        """Returns whether the step is to be made."""
        parameters = list(stepped_by(optimizer))
        if has_closure or not (self._has_run_backward or all(map(_is_cleared, parameters))):
            raise UnsupportedError(
                f"`accumulate_grad_batches` needs a backward pass before the step at "
                f"{users_calling_line()}, which takes a closure or gradients set by hand",
                fix="accumulate in the runner's own code",
            )
        self._unstepped_backward = None
        preparations = self._preparations.pop(id(optimizer), [])
        if self.skips_step(optimizer):
            self._steps_in_window[id(optimizer)] += 1
            self._sums |= {key: self._copies[key] for key in parameters if key in self._copies}
            rates = [group.get("lr") for group in optimizer.param_groups]
            self._skipped[id(optimizer)] = _SkippedStep(optimizer, rates, preparations)
            internals.note_step_for_schedulers(optimizer)
            return False
        self._put_sums_back(parameters)
        self._steps_in_window.pop(id(optimizer), None)
        self._skipped.pop(id(optimizer), None)
        for parameter in parameters:
            self._sums.pop(parameter, None)
        return True

    def flush(self) -> int:
        """Close the window of a loader that has ended unannounced. Returns the steps made."""
        skipped = list(self._skipped.values()) if self.may_flush else []
        for step in skipped:
            self._make_skipped_step(step)
        self._steps_in_window, self._skipped, self._sums = Counter(), {}, {}
        self._last_gradients, self._unstepped_backward = {}, None
        return len(skipped)

    def _make_skipped_step(self, step: _SkippedStep) -> None:
        groups, parameters = step.optimizer.param_groups, list(stepped_by(step.optimizer))
        rates, gradients = (
            [group.get("lr") for group in groups],
            [parameter.grad for parameter in parameters],
        )
        _set_rates(groups, step.rates)  # a scheduler may have moved on since
        for parameter in parameters:
            parameter.grad = self._sums.pop(parameter, None)
        for prepare in step.preparations:
            prepare()
        self._has_run_backward = True
        step.optimizer.step()
        _set_rates(groups, rates)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient


def _is_cleared(parameter: Tensor) -> bool:
    return parameter.grad is None or not parameter.grad.any()


def _set_rates(groups: list[dict[str, Any]], rates: list[Any]) -> None:
    for group, rate in zip(groups, rates, strict=False):
        if rate is not None:
            group["lr"] = rate
