"""Keeps the ranks of a run in step, and their models alike.

Gradients are averaged by hooks on the parameters, not by a `DistributedDataParallel` wrapper. So a
runner keeps the model that it was given, and it does not matter who calls `backward`, how often, or
which parameters a loss reaches. The price is that communication does not overlap the backward pass.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import distributed as dist
from torch import nn

from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.sharding import Dealer, shard
from bridge.runtime.stage import is_training_loader
from bridge.utils import ranks
from bridge.utils.loaders import measured_batch_size

_BYTES_PER_MESSAGE = 2**25


class Alone:
    """A run in one process, which has no one to keep step with."""

    @property
    def is_sharded(self) -> bool:
        """Whether this rank holds only a part of the weights just now."""
        return False

    def share_of(self, name: str, loader: Any) -> Any:
        """The part of a loader that this rank runs."""
        return loader

    def most(self, number: int) -> int:
        return number

    def least(self, number: int) -> int:
        return number

    def exchanges(self) -> int:
        """How often the ranks have communicated, through anyone's code."""
        return 0

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Around other loaders that run in the middle of one."""
        return contextlib.nullcontext()

    def batch(self) -> contextlib.AbstractContextManager[Any]:
        """Around one batch of the runner's."""
        return contextlib.nullcontext()

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None: ...
    def start_loader(self, name: str) -> None: ...
    def start_batch(self, batch: Any) -> None: ...
    def end_loader(self, name: str) -> None: ...
    def close(self) -> None: ...


class Replicas(Alone):
    """`trains` is false for a stage that only evaluates, where every rank runs every batch."""

    def __init__(self, device: torch.device, trains: bool, splits_batches: bool) -> None:
        self._device, self._trains, self._splits_batches = device, trains, splits_batches
        self._shares: dict[str, tuple[Any, Any]] = {}
        self._weights: deque[float] = deque()
        self._weight = 1 / dist.get_world_size()
        self._model: nn.Module | None = None
        self._parameters: list[nn.Parameter] = []
        self._hooks: list[Any] = []
        self._reached: set[int] = set()

    def _is_shared_out(self, name: str) -> bool:
        """Other loaders are there for their predictions, which no rank should have only part of."""
        return self._trains and name.startswith(("train", "valid"))

    def share_of(self, name: str, loader: Any) -> Any:
        if not self._is_shared_out(name):
            return loader
        if name not in self._shares or self._shares[name][0] is not loader:
            position = dist.get_rank(), dist.get_world_size()
            dealer = Dealer(*position, is_training_loader(name), self._splits_batches)
            self._shares[name] = loader, shard(loader, dealer, self._weights)
        return self._shares[name][1]

    def most(self, number: int) -> int:
        return int(self._maximum([number])[0])

    def least(self, number: int) -> int:
        return -self.most(-number)

    def exchanges(self) -> int:
        return internals.count_collectives()

    def _maximum(self, numbers: list[int]) -> list[int]:
        values = torch.tensor(numbers, dtype=torch.int64, device=self._device)
        dist.all_reduce(values, dist.ReduceOp.MAX)
        return values.tolist()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        weights = list(self._weights)
        with ranks.own_share():
            yield
        self._weights.clear()
        self._weights.extend(weights)

    def start_loader(self, name: str) -> None:
        self._weights.clear()
        ranks.share.can_pool, ranks.share.samples = False, 0

    def start_batch(self, batch: Any) -> None:
        self._reached.clear()
        self._weight = self._weights.popleft() if self._weights else 1 / dist.get_world_size()
        ranks.share.samples += measured_batch_size(batch) or 1

    def end_loader(self, name: str) -> None:
        self._weight = 1 / dist.get_world_size()
        ranks.share.can_pool = self._is_shared_out(name)
        if is_training_loader(name) and self._model is not None:
            _copy_from_first_rank(self._model.buffers())
            if self._have_drifted():
                notify(
                    "the ranks' weights drifted apart, so all take those of rank 0: only gradients "
                    "from `backward` are averaged, and updates made by other means are not"
                )
                _copy_from_first_rank(self._parameters)

    def _have_drifted(self) -> bool:
        sums = [it.detach().double().nansum().to(self._device) for it in self._parameters]
        total = torch.stack(sums).sum() if sums else torch.zeros((), device=self._device)
        extremes = torch.stack([total, -total])
        dist.all_reduce(extremes, dist.ReduceOp.MAX)
        return bool(extremes.sum() > 0)

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        """Start from rank 0's weights, also after a callback has added or replaced some."""
        self._model = model
        if list(map(id, parameters)) == list(map(id, self._parameters)):
            return
        self._remove_hooks()
        self._parameters = parameters
        _copy_from_first_rank([*parameters, *(() if model is None else model.buffers())])
        for index, parameter in enumerate(parameters):
            if parameter.is_floating_point() or parameter.is_complex():
                is_trained = parameter.requires_grad  # a frozen one may be thawed later
                hook = functools.partial(self._on_gradient, index)
                self._hooks.append(
                    parameter.requires_grad_().register_post_accumulate_grad_hook(hook)
                )
                parameter.requires_grad_(is_trained)

    def close(self) -> None:
        self._remove_hooks()
        ranks.share.can_pool = False

    def _remove_hooks(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _on_gradient(self, index: int, _: torch.Tensor) -> None:
        if not self._reached:
            internals.after_backward(self._average_gradients)
        self._reached.add(index)

    @torch.no_grad()
    def _average_gradients(self) -> None:
        """What had accumulated before is equal on all ranks, and so survives the mean."""
        kinds = [
            (index in self._reached) and (2 if it.grad is not None and it.grad.is_sparse else 1)
            for index, it in enumerate(self._parameters)
        ]
        self._reached.clear()
        dense = []
        for parameter, kind in zip(
            self._parameters, self._maximum(list(map(int, kinds))), strict=True
        ):
            if kind and parameter.grad is None:  # only another rank's loss reached it
                zeros = torch.zeros_like(parameter)
                parameter.grad = zeros.to_sparse(1) if kind == 2 else zeros
            if kind == 2:
                assert parameter.grad is not None
                total = parameter.grad.to_dense() * self._weight
                dist.all_reduce(total)
                parameter.grad = total.to_sparse(1)
            elif kind:
                dense.append(parameter.grad)
        for message in _in_messages(dense):
            flat = torch.cat([it.flatten() for it in message]).mul_(self._weight)
            dist.all_reduce(flat)
            for gradient, part in zip(
                message, flat.split([it.numel() for it in message]), strict=True
            ):
                gradient.copy_(part.view(gradient.shape))


def _in_messages(tensors: Iterable[Any]) -> Iterable[list[torch.Tensor]]:
    """Runs of one type and device, small enough to copy."""
    message: list[torch.Tensor] = []
    size = 0
    for tensor in tensors:
        differs = message and (tensor.dtype, tensor.device) != (message[0].dtype, message[0].device)
        if differs or size >= _BYTES_PER_MESSAGE:
            yield message
            message, size = [], 0
        message.append(tensor)
        size += tensor.nbytes
    if message:
        yield message


@torch.no_grad()
def _copy_from_first_rank(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors:
        received = tensor.detach().clone(memory_format=torch.contiguous_format)
        dist.broadcast(received, src=0)
        tensor.copy_(received)
