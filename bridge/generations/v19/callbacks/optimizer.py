"""Backward pass, weight decay, clipping and step, in one callback."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.base.lookup import component, pick
from bridge.base.state import Stateful, keys
from bridge.callbacks import aggregation, optimization
from bridge.errors import UsageError
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.callbacks.cautions import warn_of_accumulation
from bridge.generations.v19.callbacks.clipping import with_clip_function
from bridge.generations.v19.registry import GRAD_CLIPPERS
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


def _gradients_of(model: Any) -> dict[str, Any]:
    named = ((name, it.grad) for name, it in model.named_parameters() if it.grad is not None)
    return {name.replace(".", "/"): gradient.cpu().numpy().copy() for name, gradient in named}


def _take_first_decay(optimizer: Any) -> float:
    first, *others = (group.get("weight_decay") or 0.0 for group in optimizer.param_groups)
    if first and others:
        notify(f"as in this Catalyst, every group gets the first one's weight decay, {first}, too")
    optimization.put_weight_decay(optimizer, [0.0])
    return first


class OptimizerCallback(Stateful, Callback):
    """Clips each parameter group by itself, and by default applies weight decay itself."""

    _state_keys = keys(
        decay_is_taken="_OptimizerCallback__decay_is_taken",
        optimizer_wd="_optimizer_wd",
        accumulation_counter="_accumulation_counter",
    )

    def __init__(
        self,
        grad_clip_params: Mapping[str, Any] | None = None,
        accumulation_steps: int = 1,
        optimizer_key: str | None = None,
        loss_key: str | None = "loss",
        decouple_weight_decay: bool = True,
        save_model_grads: bool = False,
    ) -> None:
        super().__init__(CallbackOrder.Optimizer)
        self.grad_clip_fn = GRAD_CLIPPERS.get_from_params(**with_clip_function(grad_clip_params))
        warn_of_accumulation(accumulation_steps, quirks().accumulation_shortfall)
        self.accumulation_steps = accumulation_steps
        self.optimizer_key, self.loss_key = optimizer_key, loss_key
        self.decouple_weight_decay = decouple_weight_decay
        self.save_model_grads = save_model_grads
        self._optimizer_wd: Any = [0.0]
        self._accumulation_counter = 0

    # For subclasses that do not call the constructor, as was usual before callbacks had an order.
    __decay_is_taken = save_model_grads = False
    decouple_weight_decay = True

    @staticmethod
    def grad_step(
        *, optimizer: Any, optimizer_wds: Any = 0, optimizer_wd: float = 0, grad_clip_fn: Any = None
    ) -> None:
        decays = optimizer_wds or [optimizer_wd] * len(optimizer.param_groups)
        optimization.decay_and_clip(optimizer, decays, grad_clip_fn)
        optimizer.step()

    def on_stage_start(self, state: RunnerState) -> None:
        optimizer = component(state, "optimizer", self.optimizer_key, self)
        state.set_key(defaults_of(optimizer).get("lr"), "lr", self.optimizer_key)
        state.set_key(get_optimizer_momentum(optimizer), "momentum", self.optimizer_key)

    def on_epoch_start(self, state: RunnerState) -> None:
        optimizer = state.get_key("optimizer", self.optimizer_key)
        self.__decay_is_taken = self.decouple_weight_decay
        if quirks().decays_by_first_group:
            self._optimizer_wd = _take_first_decay(optimizer)
        elif self.decouple_weight_decay:
            self._optimizer_wd = optimization.take_weight_decay(optimizer)
        else:
            self._optimizer_wd = [0.0] * len(optimizer.param_groups)

    def on_batch_start(self, state: RunnerState) -> None:
        state.loss = None

    def _get_loss(self, state: RunnerState) -> Any:
        loss = state.loss
        if loss is None:
            raise UsageError("there is no loss to train on", fix="add a CriterionCallback")
        if self.loss_key is not None and isinstance(loss, dict):
            loss = pick(loss, self.loss_key, "loss")
        if isinstance(loss, list | dict):
            fix = "set `loss_key`, or join them with a CriterionAggregatorCallback"
            raise UsageError("OptimizerCallback finds several losses", fix=fix)
        return loss

    def on_batch_end(self, state: RunnerState) -> None:
        if state.need_backward:
            self._train_on(self._get_loss(state), state)

    def _train_on(self, loss: Any, state: RunnerState) -> None:
        state._host.backward(loss)
        self._accumulation_counter += 1
        counted, shortfall = self._accumulation_counter, quirks().accumulation_shortfall
        if optimization.step_is_due(counted, self.accumulation_steps, shortfall):
            decay = "optimizer_wd" if quirks().decays_by_first_group else "optimizer_wds"
            self.grad_step(
                optimizer=state.get_key("optimizer", self.optimizer_key),
                grad_clip_fn=self.grad_clip_fn,
                **{decay: self._optimizer_wd},
            )
            if self.save_model_grads:
                state.model_grads.update(_gradients_of(state.model))
            maybe_recursive_call(state.model, "zero_grad")
            self._accumulation_counter = 0

    def on_epoch_end(self, state: RunnerState) -> None:
        self.__decay_is_taken = False
        if self.decouple_weight_decay:
            optimizer = state.get_key("optimizer", self.optimizer_key)
            taken = [self._optimizer_wd] if quirks().decays_by_first_group else self._optimizer_wd
            optimization.put_weight_decay(optimizer, taken)

    def on_exception(self, state: RunnerState) -> None:
        """An interrupted epoch must not leave the optimizer without its decay."""
        if self.__decay_is_taken:
            OptimizerCallback.on_epoch_end(self, state)


class AveragingOptimizerCallback(OptimizerCallback):
    """Before 19.09.4: trains on the mean of all losses, and publishes it if it has a `prefix`."""

    def __init__(
        self,
        grad_clip_params: Mapping[str, Any] | None = None,
        accumulation_steps: int = 1,
        optimizer_key: str | None = None,
        loss_key: str | None = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(grad_clip_params, accumulation_steps, optimizer_key, loss_key)
        self.prefix = prefix

    def __mean_loss(self, state: RunnerState) -> Any:
        loss = state.loss
        if self.loss_key is None and isinstance(loss, dict):
            loss = list(loss.values())
        if isinstance(loss, list):
            return aggregation.combine(loss, "mean")
        return OptimizerCallback._get_loss(self, state)

    def on_batch_end(self, state: RunnerState) -> None:
        if self.prefix is not None or state.need_backward:
            loss = self.__mean_loss(state)
            state.metrics.add_batch_value(name=self.prefix, value=loss)
            if state.need_backward:
                self._train_on(loss, state)
