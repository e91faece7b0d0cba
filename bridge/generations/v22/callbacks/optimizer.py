"""The backward pass and the optimizer's step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch.nn.utils import clip_grad_norm_, get_total_norm

from bridge.base.lookup import component, pick
from bridge.base.state import Stateful, keys
from bridge.callbacks.optimization import Clip, bind_clip, parameters_of, rates_of, step_is_due
from bridge.generations.v22.callback import IBackwardCallback, IOptimizerCallback
from bridge.generations.v22.registry import REGISTRY
from bridge.notices import notify

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


def clip_and_measure(clip: Clip | None, parameters: list[Any]) -> Any:
    """The norm that the clip returns. Clipping by value returns none, so it is measured first."""
    if clip is not None and getattr(clip, "func", clip) is clip_grad_norm_:
        return clip(parameters)
    measured = get_total_norm([it.grad for it in parameters if it.grad is not None])
    returned = None if clip is None else clip(parameters)
    return measured if returned is None else returned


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

    def on_batch_end(self, runner: IRunner) -> None:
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
        self.accumulation_steps = accumulation_steps
        self._accumulation_counter = 0
        self.grad_clip_fn = bind_clip(REGISTRY.get_if_str(grad_clip_fn), grad_clip_params)

    def _get_lr_momentum_stats(self) -> dict[str, Any]:
        return rates_of(self.optimizer, self.optimizer_key)

    def on_experiment_start(self, runner: IRunner) -> None:
        self.optimizer = component(runner, "optimizer", self.optimizer_key, self)
        if self.grad_clip_fn is not None:
            notify(
                "OptimizerCallback clips with its `grad_clip_fn`, which Catalyst 22 ignored, "
                "so results differ from the old run; remove it to repeat that run"
            )

    def on_batch_end(self, runner: IRunner) -> None:
        if runner.is_train_loader:
            self._accumulation_counter += 1
            if step_is_due(self._accumulation_counter, self.accumulation_steps):
                self.__clip(runner)
                self.optimizer.step()
                self.optimizer.zero_grad()
        runner.batch_metrics.update(self._get_lr_momentum_stats())

    def __clip(self, runner: IRunner) -> None:
        if self.grad_clip_fn is not None:
            runner.engine.unscale_gradients(self.optimizer)
            groups = self.optimizer.param_groups
            self.grad_clip_fn([parameter for group in groups for parameter in group["params"]])

    def on_loader_end(self, runner: IRunner) -> None:
        runner.loader_metrics.update(self._get_lr_momentum_stats())
