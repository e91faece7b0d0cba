"""The backward pass and the optimizer's step."""

from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import component, pick
from bridge.base.state import Stateful, keys
from bridge.callbacks.optimization import (
    bind_clip,
    clip_and_measure,
    describe_clip,
    parameters_of,
    rates_of,
)
from bridge.descriptions.optimization import Optimization, Rates
from bridge.generations.v22.callback import IBackwardCallback, IOptimizerCallback
from bridge.generations.v22.registry import REGISTRY
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.notices import notify
from bridge.utils.optimizers import stepped_by


class BackwardCallback(IBackwardCallback):
    """Backpropagates a batch metric, then clips the gradients of all the runner's models.

    The clip follows every backward pass, also while gradients accumulate.
    """

    def __init__(
        self,
        metric_key: str,
        grad_clip_fn: Any = None,
        grad_clip_params: Mapping[str, Any] | None = None,
        log_gradient: bool = False,
    ) -> None:
        super().__init__()
        self.metric_key = metric_key
        self.grad_clip_fn = bind_clip(REGISTRY.get_if_str(grad_clip_fn), grad_clip_params)
        self._prefix_gradient = f"gradient/{metric_key}"
        self._log_gradient = log_gradient

    def describe(self) -> Optimization:
        clip = describe_clip(self.grad_clip_fn, "model", each_backward=True)
        norm = f"{self._prefix_gradient}/norm" if self._log_gradient else None
        return Optimization(steps=False, loss=self.metric_key, clip=clip, logs_norm_as=norm)

    def on_batch_end(self, runner: ExperimentRunnerState) -> None:
        if not runner.is_train_loader:
            return
        runner.engine.backward(pick(runner.batch_metrics, self.metric_key, "batch metric"))
        if self.grad_clip_fn is None and not self._log_gradient:
            return
        runner.engine.unscale_gradients()
        parameters = parameters_of(runner.model)
        if self._log_gradient:
            norm = clip_and_measure(self.grad_clip_fn, parameters)
            runner.batch_metrics[f"{self._prefix_gradient}/norm"] = norm
        elif self.grad_clip_fn is not None:
            self.grad_clip_fn(parameters)


class OptimizerCallback(Stateful, IOptimizerCallback):
    """Steps on every `accumulation_steps`-th training batch, counting on across epochs."""

    _state_keys = keys(accumulation_counter="_accumulation_counter")

    def __init__(
        self,
        metric_key: str,
        optimizer_key: str | None = None,
        accumulation_steps: int = 1,
        grad_clip_fn: Any = None,
        grad_clip_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.metric_key = metric_key
        self.optimizer_key = optimizer_key
        self.optimizer: Any = None
        self._prefix_lr, self._prefix_momentum, self._prefix_gradient = (
            name if optimizer_key is None else f"{name}/{optimizer_key}"
            for name in ("lr", "momentum", "gradient")
        )
        self.accumulation_steps = accumulation_steps
        self._accumulation_counter = 0
        self.grad_clip_fn = bind_clip(REGISTRY.get_if_str(grad_clip_fn), grad_clip_params)

    def describe(self) -> Optimization:
        return Optimization(
            backpropagates=False,
            optimizer_key=self.optimizer_key,
            batches_per_step=self.accumulation_steps,
            clip=describe_clip(self.grad_clip_fn, "optimizer"),
            clears="optimizer",
            rates=Rates(
                scopes=("batch", "loader"),
                suffix=self._prefix_lr.removeprefix("lr"),
            ),
        )

    def _get_lr_momentum_stats(self) -> dict[str, Any]:
        names = {"lr": self._prefix_lr, "momentum": self._prefix_momentum}
        return {names[name]: value for name, value in rates_of(self.optimizer).items()}

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        self.optimizer = component(runner, "optimizer", self.optimizer_key, self)
        if self.grad_clip_fn is not None:
            notify(
                "OptimizerCallback clips with its `grad_clip_fn`, which Catalyst 22 ignored, "
                "so results differ from the old run; remove it to repeat that run"
            )

    def on_batch_end(self, runner: ExperimentRunnerState) -> None:
        if runner.is_train_loader:
            self._accumulation_counter += 1
            if self._accumulation_counter % self.accumulation_steps == 0:
                if self.grad_clip_fn is not None:  # gradients are never left scaled
                    self.grad_clip_fn(list(stepped_by(self.optimizer)))
                self.optimizer.step()
                self.optimizer.zero_grad()
        runner.batch_metrics.update(self._get_lr_momentum_stats())

    def on_loader_end(self, runner: ExperimentRunnerState) -> None:
        runner.loader_metrics.update(self._get_lr_momentum_stats())
