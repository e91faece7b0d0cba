"""Every optimizer's step on several ranks, also of one that the runner was not given."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bridge.runtime.distributed import sync_points
from bridge.runtime.distributed.averaging import GradientAveraging
from bridge.runtime.distributed.networks import Networks
from bridge.utils.optimizers import stepped_by

_Call = tuple[tuple[Any, ...], dict[str, Any]]


class SynchronizedSteps:
    """Sees to it that a step has averaged gradients, and that a closure returns one loss."""

    def __init__(self, networks: Networks, averaging: GradientAveraging) -> None:
        self._networks, self._averaging = networks, averaging
        self._in_batch = False
        self._newcomers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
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
            self._networks.lasting |= self._newcomers
            self._newcomers.clear()

    def take_rates(self) -> list[list[float]]:
        """Those of each step since the last call, which must be the same on every rank."""
        rates, self._rates = self._rates, []
        return rates

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> _Call | None:
        networks, averaging = self._networks, self._averaging
        is_known = any(it in networks for it in stepped_by(optimizer))
        if not is_known:
            if not self._in_batch:  # a callback's own business, such as a calibration
                return None
            if optimizer not in networks.lasting:
                self._newcomers.add(optimizer)
                return None
            networks.adopt([optimizer])
        rates = (group.get("lr") for group in optimizer.param_groups)
        self._rates.append([it for it in rates if isinstance(it, float)])
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": self._agreeing(kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._agreeing(args[1]), *args[2:]), kwargs
        if not (is_known and averaging.has_averaged):  # set by hand, or outside a batch
            averaging.average_existing(averaging.scale)
        return None

    def _agreeing(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """A line search that saw each rank's own loss would call it more often on one."""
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
