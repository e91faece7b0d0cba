"""Backward pass, weight decay, clipping and step, in one callback."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import pick
from bridge.callbacks import aggregation, optimization
from bridge.descriptions.optimization import Optimization
from bridge.errors import UsageError
from bridge.generations.experiments.callbacks.optimizer import Optimizing
from bridge.generations.v19.callback import Callback
from bridge.generations.v19.registry import GRAD_CLIPPERS
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.generations.v19.view import View
from bridge.notices import notify
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum


def _gradients_of(model: Any) -> dict[str, Any]:
    return {
        name.replace(".", "/"): parameter.grad.cpu().numpy().copy()
        for name, parameter in model.named_parameters()
        if parameter.grad is not None
    }


def _take_first_decay(optimizer: Any) -> float:
    first, *others = (group.get("weight_decay") or 0.0 for group in optimizer.param_groups)
    if first and others:
        notify(f"as in this Catalyst, every group gets the first one's weight decay, {first}, too")
    optimization.put_weight_decay(optimizer, [0.0])
    return first


class OptimizerCallback(Optimizing, Callback):
    """Clips each parameter group by itself, and by default applies weight decay itself."""

    save_model_grads = False

    def __init__(
        self,
        grad_clip_params: Mapping[str, Any] | None = None,
        accumulation_steps: int = 1,
        optimizer_key: str | None = None,
        loss_key: str | None = "loss",
        decouple_weight_decay: bool = True,
        save_model_grads: bool = False,
    ) -> None:
        super().__init__(
            GRAD_CLIPPERS,
            grad_clip_params,
            accumulation_steps,
            optimizer_key,
            decouple_weight_decay,
        )
        self.loss_key, self.save_model_grads = loss_key, save_model_grads

    def describe(self) -> Optimization:
        decay = {"decay": "decoupled_by_first_group"} if quirks().decays_by_first_group else {}
        return self._describe_optimization(loss=self.loss_key, clears="model", **decay)

    def _optimizer_of(self, state: RunnerState) -> Any:
        return state.get_key(key="optimizer", inner_key=self.optimizer_key)

    @staticmethod
    def grad_step(
        *, optimizer: Any, optimizer_wds: Any = 0, optimizer_wd: float = 0, grad_clip_fn: Any = None
    ) -> None:
        decays = optimizer_wds or [optimizer_wd] * len(optimizer.param_groups)
        optimization.decay_and_clip(optimizer, decays, grad_clip_fn)
        optimizer.step()

    def on_stage_start(self, state: RunnerState) -> None:
        key = self.optimizer_key
        optimizer = View(state).component("optimizer", key, self)
        state.set_key(defaults_of(optimizer).get("lr"), "lr", key)
        state.set_key(get_optimizer_momentum(optimizer), "momentum", key)

    def _take_decay(self, optimizer: Any) -> Any:
        if quirks().decays_by_first_group:
            return _take_first_decay(optimizer)
        return super()._take_decay(optimizer)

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

    def _step_and_clear(self, state: RunnerState) -> None:
        decay = "optimizer_wd" if quirks().decays_by_first_group else "optimizer_wds"
        self.grad_step(
            optimizer=self._optimizer_of(state),
            grad_clip_fn=self.grad_clip_fn,
            **{decay: self._optimizer_wd},
        )
        if self.save_model_grads:
            state.model_grads.update(_gradients_of(state.model))
        maybe_recursive_call(state.model, "zero_grad")

    def on_epoch_end(self, state: RunnerState) -> None:
        if self.decouple_weight_decay:
            self._return_decay(state)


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

    def describe(self) -> Optimization:
        return dataclasses.replace(
            super().describe(), averages_losses=True, logs_loss_as=self.prefix
        )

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
