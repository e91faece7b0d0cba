"""What one training step, one validation and one checkpoint are."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from bridge.base.ranks import is_main_process
from bridge.errors import UsageError
from bridge.stepwise.functions import Batch
from bridge.stepwise.placement import Placement

Batcher = Callable[[int], Iterable[Batch]]


class BasicPipeline:
    """A net with its data, loss and optimizer. Override any method; the constructor is optional."""

    _grad_fn: Callable[[], Mapping[str, Any]] | None = None
    _n_epoch = 0
    _placement = Placement()

    def __init__(
        self,
        name: str,
        net: nn.Module,
        train_batcher: Batcher,
        val_batcher: Batcher,
        batch_size: int,
        val_fn: Callable[[Iterable[Batch]], Mapping[str, Any]],
        criterion: Callable[..., Tensor],
        optim: Optimizer,
        grad_fn: Callable[[], Mapping[str, Any]] | None = None,
    ) -> None:
        self.name = name
        self._net = net
        self._train_batcher = train_batcher
        self._val_batcher = val_batcher
        self._batch_size = batch_size
        self._val_fn = val_fn
        self._criterion = criterion
        self._opt = optim
        self._grad_fn = grad_fn
        self._batches = self.batches()

    @functools.cached_property
    def _batches(self) -> Iterator[Batch]:
        """For a subclass that skips the constructor."""
        return self.batches()

    def batches(self) -> Iterator[Batch]:
        """The training batcher's batches, pass after pass."""
        while True:
            is_empty = True
            for batch in self._train_batcher(self._batch_size):
                is_empty = False
                yield batch
            if is_empty:
                raise UsageError(
                    f"the training batcher gave no batch in pass {self._n_epoch + 1}",
                    fix="make it yield its batches anew on every call",
                )
            self._n_epoch += 1

    def get_loss_args(self, net_out: Any, bw_args: Sequence[Any]) -> tuple[Any, ...]:
        """The criterion's arguments: the output, spread if a tuple, then the batch's."""
        outputs = net_out if isinstance(net_out, tuple) else (net_out,)
        return (*outputs, *bw_args)

    def train_step(self) -> dict[str, Any]:
        """Train on the next batch, and return the numbers to log."""
        placement = self._placement
        self._net.train()
        forward_args, loss_args = placement.follow_net(next(self._batches))
        output = self._net(*forward_args)
        loss = self._criterion(*self.get_loss_args(output, loss_args)).mean()
        placement.host.backward(loss)
        log = {"loss": loss.item()}
        if self._grad_fn is not None:
            log.update(self._grad_fn())
        self._opt.step()
        self._net.zero_grad()
        return log

    def validate(self) -> Mapping[str, Any]:
        batches, placement = self._val_batcher(self._batch_size), self._placement
        return self._val_fn(map(placement.follow_net, batches) if placement.has_moved else batches)

    def checkpoint(
        self, save_path: str | os.PathLike[str], step: int, val_metric: float | None = None
    ) -> None:
        """Write `ckpt-{val_metric}-{step}`, or `ckpt-{step}`, into the folder `save_path`."""
        content: dict[str, Any] = {
            "state_dict": self._net.state_dict(),
            "optimizer": self._opt.state_dict(),
        }
        name = f"ckpt-{step}"
        if val_metric is not None:
            content["val_metric"] = val_metric
            name = f"ckpt-{val_metric:6f}-{step}"
        if is_main_process():
            self._placement.host.save(content, Path(save_path, name))

    def terminate(self) -> None:
        """End both batchers, where they have a `terminate`."""
        try:
            _terminate(getattr(self, "_train_batcher", None))
        finally:
            _terminate(getattr(self, "_val_batcher", None))


def _terminate(batcher: Any) -> None:
    if hasattr(batcher, "terminate"):
        batcher.terminate()
