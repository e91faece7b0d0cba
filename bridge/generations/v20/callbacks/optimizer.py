"""Backward pass, weight decay, clipping and step, in one callback."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from bridge.base.introspection import parameter_kinds
from bridge.base.lookup import pick
from bridge.base.state import keys
from bridge.callbacks import optimization
from bridge.descriptions.optimization import Optimization, Rates
from bridge.errors import UsageError
from bridge.generations.experiments.callbacks.optimizer import Optimizing
from bridge.generations.experiments.view import State
from bridge.generations.v20.callback import Callback
from bridge.generations.v20.registry import GRAD_CLIPPERS
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.utils.optimizers import stepped_by


def zero_grad(optimizer: Any) -> None:
    """Drop the gradients without asking the optimizer."""
    for parameter in stepped_by(optimizer):
        parameter.grad = None


class IOptimizerCallback(Callback):
    """Marks a callback that takes the place of the default `OptimizerCallback`."""


class OptimizerCallback(Optimizing, IOptimizerCallback):
    """Clips each parameter group by itself. Until 20.11 it decouples weight decay by default."""

    _state_keys = keys(optimizer_wds="_optimizer_wds")
    is_xla = False
    scaler: Any = None
    """Lightning scales the loss, and a subclass finds `use_amp` off."""

    def __init__(
        self,
        metric_key: str | None = None,
        optimizer_key: str | None = None,
        accumulation_steps: int = 1,
        grad_clip_params: Mapping[str, Any] | None = None,
        decouple_weight_decay: bool | None = None,
        loss_key: str | None = None,
        use_fast_zero_grad: bool = False,
        xla_barrier: bool = True,
        use_amp: bool | None = None,
        use_apex: bool | None = None,
    ) -> None:
        if metric_key is not None and loss_key is not None:
            raise UsageError("give either `metric_key` or `loss_key`")
        if decouple_weight_decay is None:
            decouple_weight_decay = quirks().decouples_weight_decay
        super().__init__(
            GRAD_CLIPPERS,
            grad_clip_params,
            accumulation_steps,
            optimizer_key,
            decouple_weight_decay,
        )
        self.metric_key = metric_key or loss_key or "loss"
        self.use_fast_zero_grad, self.use_xla_barrier = use_fast_zero_grad, xla_barrier
        self.use_amp = self.use_apex = False
        if use_amp or use_apex:
            notify("a callback does not set the precision: `fp16`, --amp or --trainer.precision do")

    def describe(self) -> Optimization:
        suffix = "" if self.optimizer_key is None else f"/{self.optimizer_key}"
        rates = Rates(scopes=("epoch",), suffix=suffix) if quirks().logs_optimizer_rates else None
        return self._describe_optimization(loss=self.metric_key, clears="optimizer", rates=rates)

    @property
    def loss_key(self) -> str:
        return self.metric_key

    @loss_key.setter
    def loss_key(self, value: str) -> None:
        self.metric_key = value

    def grad_step(
        self: Any = None, *, optimizer: Any, optimizer_wds: Any = None, grad_clip_fn: Any = None
    ) -> None:
        """Static until 20.07, so it also works without an instance."""
        if optimizer_wds is None and self is not None and self.decouple_weight_decay:
            optimizer_wds = self._optimizer_wd
        decays = list(optimizer_wds or ())
        decays += [0.0] * (len(optimizer.param_groups) - len(decays))
        optimization.decay_and_clip(optimizer, decays, grad_clip_fn)
        if self is None:
            optimizer.step()
        elif assigned := vars(self).get("_optimizer_step_fn"):
            assigned(*[optimizer] if quirks().step_takes_optimizer else [])
        else:
            self.__step(optimizer)

    def __step(self, optimizer: Any = None) -> None:
        if parameter_kinds(self._optimizer_step):
            self._optimizer_step(self._optimizer if optimizer is None else optimizer)
        else:  # an override written for 20.12
            self._optimizer_step()

    # An attribute in Catalyst, so it is replaced by assignment and not by a subclass's method.
    _optimizer_step_fn = __step

    def _optimizer_step(self, optimizer: Any = None) -> None:
        (self._optimizer if optimizer is None else optimizer).step()

    def _optimizer_of(self, _: object) -> Any:
        return self._optimizer

    def on_stage_start(self, runner: StageFields) -> None:
        self._optimizer = View(runner).component("optimizer", self.optimizer_key, self)
        vars(self).pop("_optimizer_step_fn", None)  # Catalyst chose it anew for each stage

    def on_epoch_start(self, runner: State) -> None:
        super().on_epoch_start(runner)
        self._optimizer_wds = self._optimizer_wd

    def on_batch_end(self, runner: StageFields) -> None:
        if View(runner).is_training:
            self._train_on(pick(runner.batch_metrics, self.metric_key, "batch metric"), runner)

    def _step_and_clear(self, _: object) -> None:
        # 20.12 changed the default and the signature that users override together.
        decays = {"optimizer_wds": self._optimizer_wd} if quirks().decouples_weight_decay else {}
        step = self.grad_step  # type: ignore[misc]
        step(optimizer=self._optimizer, **decays, grad_clip_fn=self.grad_clip_fn)
        if self.use_fast_zero_grad:
            zero_grad(self._optimizer)
        else:
            self._optimizer.zero_grad()

    def on_epoch_end(self, runner: StageFields) -> None:
        if self._decay_is_taken:
            self._return_decay(runner)
        if quirks().logs_optimizer_rates:
            runner.epoch_metrics.update(optimization.rates_of(self._optimizer, self.optimizer_key))


class AMPOptimizerCallback(OptimizerCallback):
    """The mixed-precision twin of 20.09 to 20.11, which leaves weight decay to the optimizer."""

    def __init__(
        self,
        metric_key: str | None = None,
        optimizer_key: str | None = None,
        accumulation_steps: int = 1,
        grad_clip_params: Mapping[str, Any] | None = None,
        loss_key: str | None = None,
    ) -> None:
        shared = metric_key, optimizer_key, accumulation_steps, grad_clip_params
        super().__init__(*shared, decouple_weight_decay=False, loss_key=loss_key)
        notify("AMPOptimizerCallback steps in the run's precision, which `fp16` or --amp sets")


class WeightClampingOptimizerCallback(OptimizerCallback):
    """Clamps every parameter after each step, as a Wasserstein critic needs."""

    def __init__(
        self,
        grad_clip_params: Mapping[str, Any] | None = None,
        accumulation_steps: int = 1,
        optimizer_key: str | None = None,
        loss_key: str = "loss",
        decouple_weight_decay: bool = True,
        weight_clamp_value: float = 0.01,
    ) -> None:
        super().__init__(
            loss_key, optimizer_key, accumulation_steps, grad_clip_params, decouple_weight_decay
        )
        self.weight_clamp_value = weight_clamp_value

    def describe(self) -> Optimization:
        return dataclasses.replace(super().describe(), weight_limit=self.weight_clamp_value)

    def on_batch_end(self, runner: StageFields) -> None:
        super().on_batch_end(runner)
        self._clamp_after_step(runner, self.weight_clamp_value)
