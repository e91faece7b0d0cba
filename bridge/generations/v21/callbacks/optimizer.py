"""The backward pass, the clip and the step."""

from typing import Any

from torch import nn

from bridge.base.lookup import component, pick
from bridge.base.state import Stateful, keys
from bridge.callbacks.optimization import (
    Clip,
    bind_clip,
    clip_and_measure,
    describe_clip,
    parameters_of,
    rates_of,
)
from bridge.descriptions.optimization import Optimization, Rates
from bridge.generations.v21.callback import CallbackOrder, IOptimizerCallback
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.release import quirks
from bridge.generations.v21.state import StagedRunnerState
from bridge.notices import notify
from bridge.utils.optimizers import stepped_by


def zero_grad(optimizer: Any) -> None:
    optimizer.zero_grad(set_to_none=True)


class OptimizerCallback(Stateful, IOptimizerCallback):
    """Backpropagates and clips at every training batch; steps at each `accumulation_steps`-th.

    The clip and the clearing of gradients cover the model, not the optimizer's parameters.
    """

    _state_keys = keys(accumulation_counter="_accumulation_counter")

    def __init__(
        self,
        metric_key: str,
        model_key: str | None = None,
        optimizer_key: str | None = None,
        accumulation_steps: int = 1,
        grad_clip_fn: Any = None,
        grad_clip_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Optimizer)
        self.metric_key, self.model_key, self.optimizer_key = metric_key, model_key, optimizer_key
        self.model: Any = None
        self.optimizer: Any = None
        self.criterion: Any = None
        self.grad_clip_fn = bind_clip(REGISTRY.get_if_str(grad_clip_fn), grad_clip_params)
        self.accumulation_steps = accumulation_steps
        self._accumulation_counter = 0
        keys = [str(key) for key in (model_key, optimizer_key) if key is not None]
        self._prefix = "_".join(keys) or None
        self._prefix_lr, self._prefix_momentum, self._prefix_gradient = (
            f"{name}/{self._prefix}" if keys else name for name in ("lr", "momentum", "gradient")
        )

    def describe(self) -> Optimization:
        return Optimization(
            loss=self.metric_key,
            optimizer_key=self.optimizer_key,
            model_key=self.model_key,
            batches_per_step=self.accumulation_steps,
            clip=describe_clip(self.grad_clip_fn, "model", each_backward=True),
            clears="model",
            rates=Rates(scopes=("batch", "loader"), suffix=self._prefix_lr.removeprefix("lr")),
            logs_norm_as=f"{self._prefix_gradient}/norm" if quirks().logs_gradient_norm else None,
        )

    def _get_lr_momentum_stats(self) -> dict[str, Any]:
        names = {"lr": self._prefix_lr, "momentum": self._prefix_momentum}
        return {names[name]: value for name, value in rates_of(self.optimizer).items()}

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        has_key = self.model_key is not None
        self.model = component(runner, "model", self.model_key, self) if has_key else runner.model
        self.optimizer = component(runner, "optimizer", self.optimizer_key, self)
        if not isinstance(runner.model, nn.Module | dict):
            return
        cleared, trained = set(parameters_of(runner.model)), stepped_by(self.optimizer)
        if any(parameter.requires_grad and parameter not in cleared for parameter in trained):
            notify(
                "OptimizerCallback, as in Catalyst, clears only the model's gradients, so those of "
                "the optimizer's other parameters add up; move them into the model"
            )

    def on_batch_end(self, runner: StagedRunnerState) -> None:
        if runner.is_train_loader:
            loss = pick(runner.batch_metrics, self.metric_key, "batch metric")
            parts = loss, self.model, self.optimizer
            self._accumulation_counter += 1
            runner.engine.backward_loss(*parts)
            if self.grad_clip_fn is not None:
                self.__clip(self.grad_clip_fn, runner)
            if self._accumulation_counter % self.accumulation_steps == 0:
                runner.engine.optimizer_step(*parts)
                runner.engine.zero_grad(*parts)
        runner.batch_metrics.update(self._get_lr_momentum_stats())

    def __clip(self, clip: Clip, runner: StagedRunnerState) -> None:
        parameters = parameters_of(self.model)
        if quirks().logs_gradient_norm:
            norm = clip_and_measure(clip, parameters)
            runner.batch_metrics[f"{self._prefix_gradient}/norm"] = norm
        else:
            clip(parameters)

    def on_loader_end(self, runner: StagedRunnerState) -> None:
        runner.loader_metrics.update(self._get_lr_momentum_stats())
