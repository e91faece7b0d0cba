"""The weights that the ranks keep alike: the runner's, and any others that an optimizer steps."""

import gc
import weakref
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.optim import Optimizer

from bridge.notices import notify
from bridge.runtime.distributed import sync_points
from bridge.runtime.distributed.settings import compare, describe_optimizers, describe_shapes
from bridge.utils.optimizers import stepped_by

_Kind = TypeVar("_Kind")


def live_instances(kind: type[_Kind]) -> list[_Kind]:
    """A script's optimizers and schedulers register nowhere, but the garbage collector has them."""
    kinds, waiting = set(), [kind]
    while waiting:
        kinds.add(subclass := waiting.pop())
        waiting += subclass.__subclasses__()
    return [it for it in gc.get_objects() if type(it) in kinds]


class Networks:
    """An optimizer that lives within one batch, as for adversarial inputs, stays its rank's own."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._model = nn.Module()
        self._runners: list[Tensor] = []
        self._adopted: list[Tensor] = []
        self._adopted_layers: list[nn.Module] = []
        self._copied: set[Tensor] = set()
        self._members: set[Tensor] = set()
        self.parameters: list[Tensor] = []
        """In an order that is the same on every rank."""
        self.lasting: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        """The optimizers that are older than the running batch."""

    def __contains__(self, parameter: Tensor) -> bool:
        return parameter in self._members

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        self._model, self._runners = nn.Module() if model is None else model, list(parameters)
        self._list_parameters()

    def _list_parameters(self) -> None:
        self.parameters = list(dict.fromkeys([*self._runners, *self._adopted]))
        self._members = set(self.parameters)

    def copy_new_weights(self) -> None:
        """Start from rank 0's weights, also after a callback has added or replaced some."""
        new = [it for it in _with_values(self.parameters) if it not in self._copied]
        if any(sync_points.exchange("starts a loader", bool(new))):
            compare("adds parameters", describe_shapes(new))
            self._copy_from_first_rank([*new, *self._buffers()])
            self._copied = set(_with_values(self.parameters))

    def optimizers_of_others(self, leaves: Iterable[Tensor]) -> list[Optimizer]:
        """The lasting optimizers that step some of these tensors, which are not yet kept alike."""
        unknown = [it for it in leaves if it not in self._members]
        owners = {it: each for each in self.lasting for it in stepped_by(each)} if unknown else {}
        return list(dict.fromkeys(owners[it] for it in unknown if it in owners))

    def adopt(self, optimizers: list[Optimizer]) -> None:
        """Keep these optimizers' networks alike from here on."""
        stepped = dict.fromkeys(it for each in optimizers for it in stepped_by(each))
        new = [it for it in stepped if it not in self._members]
        owners = {it: each for each in live_instances(nn.Module) for it in each.parameters(False)}
        layers = list(dict.fromkeys(owners[it] for it in new if it in owners))
        states = [it for each in optimizers for it in _state_of(each)]
        tensors = [*_with_values(new), *states]
        action = "trains a network that the runner was not given"
        compare(action, describe_optimizers(optimizers) | describe_shapes(tensors))
        self._copy_from_first_rank(tensors)
        self._adopted += new
        self._adopted_layers += layers
        self._copied.update(_with_values(new))
        self._list_parameters()

    def realign(self) -> None:
        """After a training loader. Buffers follow each rank's own batches, and weights may."""
        self._copy_from_first_rank(self._buffers())
        parameters = _with_values(self.parameters)
        sums = [it.detach().double().nansum().to(self._device) for it in parameters]
        total = torch.stack(sums).sum().item() if sums else 0
        if not sync_points.all_agree("ends a training loader", repr(total)):
            notify(
                "the ranks' weights drifted apart, so all take those of rank 0: gradients are "
                "averaged, but updates made by other means are not"
            )
            self._copy_from_first_rank(parameters)

    def _buffers(self) -> list[Tensor]:
        others = (it for layer in self._adopted_layers for it in layer.buffers(recurse=False))
        return _with_values([*self._model.buffers(), *others])

    def _copy_from_first_rank(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            received = tensor.data.to(
                self._device, memory_format=torch.contiguous_format, copy=True
            )
            dist.broadcast(received, src=0)
            tensor.data.copy_(received)  # through `data`, so that a pending backward pass can run


def _with_values(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [it for it in tensors if not nn.parameter.is_lazy(it)]


def _state_of(optimizer: Optimizer) -> list[Tensor]:
    states: Iterable[Any] = (optimizer.state.get(it, {}) for it in stepped_by(optimizer))
    return [it for state in states for it in state.values() if isinstance(it, Tensor)]
