"""Backward pass, weight decay, clipping and step, in one callback."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, Protocol

from bridge.base.state import Stateful, keys
from bridge.callbacks import optimization
from bridge.callbacks.view import host_of
from bridge.descriptions.optimization import Optimization
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State
from bridge.notices import notify
from bridge.utils.optimizers import stepped_by


class _Clippers(Protocol):
    def get_if_str(self, obj: Any) -> Any: ...
    def get_from_params(self, /, **kwargs: Any) -> Any: ...


class Optimizing(Stateful, ExperimentCallback):
    """Clips each parameter group by itself, and may apply the weight decay in its place.

    For that it takes the decay from the optimizer while an epoch runs.
    """

    _state_keys = keys(
        decay_is_taken="_decay_is_taken",
        optimizer_wd="_optimizer_wd",
        accumulation_counter="_accumulation_counter",
    )

    # For subclasses that do not call the constructor, as was usual before callbacks had an order.
    _decay_is_taken = False
    decouple_weight_decay = True

    def __init__(
        self,
        clippers: _Clippers,
        grad_clip_params: Mapping[str, Any] | None,
        accumulation_steps: int,
        optimizer_key: str | None,
        decouple_weight_decay: bool,
    ) -> None:
        super().__init__(self._order_named("Optimizer"))
        self.grad_clip_fn = _build_clip(clippers, grad_clip_params)
        self.accumulation_steps, self._accumulation_counter = accumulation_steps, 0
        self.optimizer_key, self.decouple_weight_decay = optimizer_key, decouple_weight_decay
        self._optimizer_wd: Any = [0.0]
        if accumulation_steps > 1 and self._release_quirks().accumulation_shortfall:
            notify(
                f"`accumulation_steps: {accumulation_steps}` steps after every "
                f"{self.__batches_per_step()} batches, as this Catalyst did"
            )

    def _optimizer_of(self, state: Any) -> Any:
        raise NotImplementedError

    def _step_and_clear(self, state: Any) -> None:
        """Calls `grad_step` as the release did, and clears the gradients."""
        raise NotImplementedError

    def __batches_per_step(self) -> int:
        return max(self.accumulation_steps - self._release_quirks().accumulation_shortfall, 1)

    def _describe_optimization(self, **fields: Any) -> Optimization:
        fields.setdefault("decay", "decoupled" if self.decouple_weight_decay else "by_optimizer")
        return Optimization(
            optimizer_key=self.optimizer_key,
            batches_per_step=self.__batches_per_step(),
            clip=optimization.describe_clip(self.grad_clip_fn, "each_group"),
            **fields,
        )

    def on_epoch_start(self, state: State) -> None:
        self._decay_is_taken = self.decouple_weight_decay
        self._optimizer_wd = self._take_decay(self._optimizer_of(state))

    def _take_decay(self, optimizer: Any) -> Any:
        if self.decouple_weight_decay:
            return optimization.take_weight_decay(optimizer)
        return [0.0] * len(optimizer.param_groups)

    def _train_on(self, loss: Any, state: State, /) -> None:
        host_of(state).backward(loss)
        counted = self._accumulation_counter = self._accumulation_counter + 1
        period = self.accumulation_steps
        if period == 1 or (counted + self._release_quirks().accumulation_shortfall) % period == 0:
            self._step_and_clear(state)
            self._accumulation_counter = 0

    def _clamp_after_step(self, state: State, limit: float) -> None:
        if self._run_view(state).is_training and self._accumulation_counter == 0:
            for parameter in stepped_by(self._optimizer_of(state)):
                parameter.data.clamp_(-limit, limit)

    def _return_decay(self, state: State) -> None:
        taken, self._decay_is_taken = self._optimizer_wd, False
        decays = taken if isinstance(taken, list | tuple) else [taken]  # the first group's alone
        optimization.put_weight_decay(self._optimizer_of(state), decays)

    def on_exception(self, state: State) -> None:
        """An interrupted epoch must not leave the optimizer without its decay."""
        if self._decay_is_taken:
            self._return_decay(state)


def _build_clip(clippers: _Clippers, params: Mapping[str, Any] | None) -> optimization.Clip | None:
    """A plain function is bound as a partial, which a description can take apart."""
    arguments = optimization.with_clip_function(params)
    built = clippers.get_from_params(**arguments)
    function = clippers.get_if_str(arguments.pop("func", None))
    is_plain = inspect.isfunction(function) and "meta_factory" not in arguments
    return functools.partial(function, **arguments) if is_plain else built
