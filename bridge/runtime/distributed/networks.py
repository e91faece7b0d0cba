"""The weights that are kept equal on all ranks: the runner's, and others that are trained."""

import gc
import weakref
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.optim import Optimizer

from bridge.notices import notify
from bridge.runtime.coordination import sync_points
from bridge.runtime.distributed.settings import compare, describe_optimizers, describe_shapes
from bridge.utils.optimizers import stepped_by

_Kind = TypeVar("_Kind")


def live_instances(kind: type[_Kind]) -> list[_Kind]:
    """Find instances through the garbage collector, since scripts register theirs nowhere."""
    kinds, waiting = set(), [kind]
    while waiting:
        kinds.add(subclass := waiting.pop())
        waiting += subclass.__subclasses__()
    return [instance for instance in gc.get_objects() if type(instance) in kinds]


class Networks:
    """Tracks the parameters that must be equal on all ranks.

    An optimizer that lives for one batch only, as for adversarial inputs, is not synchronised.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._model = nn.Module()
        self._runner_parameters: list[Tensor] = []
        self._adopted: list[Tensor] = []
        self._adopted_layers: list[nn.Module] = []
        self._copied: set[Tensor] = set()
        self._members: set[Tensor] = set()
        self.parameters: list[Tensor] = []
        """The order is the same on every rank."""
        self.long_lived: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        """The optimizers that are older than the running batch."""

    def __contains__(self, parameter: Tensor) -> bool:
        return parameter in self._members

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        self._model, self._runner_parameters = (
            nn.Module() if model is None else model,
            list(parameters),
        )
        self._list_parameters()

    def _list_parameters(self) -> None:
        self.parameters = list(dict.fromkeys([*self._runner_parameters, *self._adopted]))
        self._members = set(self.parameters)

    def copy_new_weights(self) -> None:
        """Broadcast rank 0's weights, at first and after a callback adds or replaces some."""
        new = [
            parameter
            for parameter in _materialized(self.parameters)
            if parameter not in self._copied
        ]
        if any(sync_points.exchange("starts a loader", bool(new))):
            compare("adds parameters", describe_shapes(new))
            self._broadcast([*new, *self._buffers()])
            self._copied = set(_materialized(self.parameters))

    def optimizers_of_others(self, leaves: Iterable[Tensor]) -> list[Optimizer]:
        """Return the long-lived optimizers that step any untracked tensor among `leaves`."""
        unknown = [leaf for leaf in leaves if leaf not in self._members]
        owners = (
            {
                parameter: optimizer
                for optimizer in self.long_lived
                for parameter in stepped_by(optimizer)
            }
            if unknown
            else {}
        )
        return list(dict.fromkeys(owners[leaf] for leaf in unknown if leaf in owners))

    def adopt(self, optimizers: list[Optimizer]) -> None:
        """Broadcast these optimizers' parameters and state, and track them from now on."""
        stepped = dict.fromkeys(
            parameter for optimizer in optimizers for parameter in stepped_by(optimizer)
        )
        new = [parameter for parameter in stepped if parameter not in self._members]
        owners = {
            parameter: layer
            for layer in live_instances(nn.Module)
            for parameter in layer.parameters(False)
        }
        layers = list(dict.fromkeys(owners[parameter] for parameter in new if parameter in owners))
        states = [tensor for optimizer in optimizers for tensor in _state_of(optimizer)]
        tensors = [*_materialized(new), *states]
        action = "trains a network that the runner was not given"
        compare(action, describe_optimizers(optimizers) | describe_shapes(tensors))
        self._broadcast(tensors)
        self._adopted += new
        self._adopted_layers += layers
        self._copied.update(_materialized(new))
        self._list_parameters()

    def realign(self) -> None:
        """After a training loader, broadcast rank 0's buffers, and its weights if they drifted."""
        self._broadcast(self._buffers())
        parameters = _materialized(self.parameters)
        sums = [parameter.detach().double().nansum().to(self._device) for parameter in parameters]
        total = torch.stack(sums).sum().item() if sums else 0
        if not sync_points.all_agree("ends a training loader", repr(total)):
            notify(
                "the ranks' weights drifted apart, so all take those of rank 0: gradients are "
                "averaged, but updates made by other means are not"
            )
            self._broadcast(parameters)

    def _buffers(self) -> list[Tensor]:
        others = (
            buffer for layer in self._adopted_layers for buffer in layer.buffers(recurse=False)
        )
        return _materialized([*self._model.buffers(), *others])

    def _broadcast(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            received = tensor.data.to(
                self._device, memory_format=torch.contiguous_format, copy=True
            )
            dist.broadcast(received, src=0)
            tensor.data.copy_(received)  # through `data`, so that a pending backward pass can run


def _materialized(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if not nn.parameter.is_lazy(tensor)]


def _state_of(optimizer: Optimizer) -> list[Tensor]:
    states: Iterable[Any] = (
        optimizer.state.get(parameter, {}) for parameter in stepped_by(optimizer)
    )
    return [value for state in states for value in state.values() if isinstance(value, Tensor)]
