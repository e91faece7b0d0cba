"""Synchronises every optimizer's step, also for optimizers that the runner was not given."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bridge.runtime.coordination import sync_points
from bridge.runtime.distributed.averaging import GradientAveraging
from bridge.runtime.distributed.networks import Networks
from bridge.utils.optimizers import stepped_by

_Call = tuple[tuple[Any, ...], dict[str, Any]]


class SynchronizedSteps:
    """Makes sure that a step has averaged gradients, and that a closure returns the mean loss."""

    def __init__(self, networks: Networks, averaging: GradientAveraging) -> None:
        self._networks, self._averaging = networks, averaging
        self._in_batch = False
        self._new_optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._rates: list[list[float]] = []
        self._hook = register_optimizer_step_pre_hook(self._before_step)

    def close(self) -> None:
        self._hook.remove()

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        self._in_batch = True
        try:
            with self._averaging.batch():
                yield
        finally:
            self._in_batch = False
            self._networks.long_lived |= self._new_optimizers
            self._new_optimizers.clear()

    def take_rates(self) -> list[list[float]]:
        """Return the learning rates of each step since the last call, to compare among ranks."""
        rates, self._rates = self._rates, []
        return rates

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> _Call | None:
        networks, averaging = self._networks, self._averaging
        is_known = any(parameter in networks for parameter in stepped_by(optimizer))
        if not is_known:
            if not self._in_batch:  # a callback's own optimizer, such as for calibration
                return None
            if optimizer not in networks.long_lived:
                self._new_optimizers.add(optimizer)
                return None
            networks.adopt([optimizer])
        rates = (group.get("lr") for group in optimizer.param_groups)
        self._rates.append([rate for rate in rates if isinstance(rate, float)])
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": self._with_mean_loss(kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._with_mean_loss(args[1]), *args[2:]), kwargs
        if not (is_known and averaging.has_averaged):  # gradients set by hand, or outside a batch
            averaging.average_existing(averaging.scale)
        return None

    def _with_mean_loss(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """Make a closure return the mean loss, so that all ranks' line searches agree."""
        averaging = self._averaging

        def with_mean_loss() -> Any:
            loss = closure()
            if not averaging.has_averaged:
                averaging.average_existing(averaging.scale)
            own = loss.detach() if isinstance(loss, torch.Tensor) and loss.numel() == 1 else loss
            if not (isinstance(loss, float) or own is not loss):
                return loss
            weighted = float(own) * averaging.scale
            parts = sync_points.exchange("evaluates a closure", weighted, is_brief=True)
            mean = sum(parts) / len(parts)
            return mean if isinstance(loss, float) else torch.full_like(own, mean)

        return with_mean_loss
