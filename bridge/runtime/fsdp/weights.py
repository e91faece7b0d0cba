"""Shards weights, gradients and optimizer state, and gathers them again."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.fsdp.blocks import blocks_of
from bridge.runtime.fsdp.limits import cannot_shard


class _ReleasedParameter(nn.Parameter):
    """The class of an original parameter while it is sharded. Any use of it raises an error."""

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> Any:
        raise cannot_shard(
            "a whole parameter is used while its values are spread over the ranks, by code that "
            "kept it from before the training loader, or after that loader failed"
        )


class ShardedWeights:
    """Shards a model in place. `gather` gives it its own parameter objects back."""

    def __init__(
        self,
        model: nn.Module,
        optimizers: list[Any],
        mesh: DeviceMesh,
        sync_point: Callable[[str], object],
    ) -> None:
        self._mesh, self._sync_point = mesh, sync_point
        self._slots = [
            (module, name, parameter)
            for module in model.modules()
            for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False)
        ]
        self._kinds = {original: type(original) for _, _, original in self._slots}
        self.blocks = blocks_of(model)
        self._undo_sharding = internals.undoing_fully_shard(model)
        for block in self.blocks:
            fully_shard(block, mesh=mesh, reshard_after_forward=True)
        self._shards = {original: getattr(module, name) for module, name, original in self._slots}
        _swap_parameters(optimizers, self._shards, self._distribute)
        for original, shard in self._shards.items():
            shard.grad = None if original.grad is None else self._distribute(original.grad)
        self._release_originals()

        def on_state_dict(_: Any, state: dict[str, Any], *__: Any) -> None:
            state.update(apply_to_collection(state, DTensor, self._gather_to_cpu))

        owners = [*model.modules(), *optimizers]
        self._hooks = [owner.register_state_dict_post_hook(on_state_dict) for owner in owners]

    def _distribute(self, original: Tensor) -> Tensor:
        return distribute_tensor(original.detach(), self._mesh, [Shard(0)])

    def _gather_to_cpu(self, shard: DTensor) -> Tensor:
        self._sync_point("reads a `state_dict`")
        return _gathered(shard).cpu()

    def _release_originals(self) -> None:
        storages = [weakref.ref(original.untyped_storage()) for original in self._shards]
        for original in self._shards:
            original.grad, original.data = None, original.new_empty(0)
            original.__class__ = _ReleasedParameter
        if any(storage() is not None for storage in storages):
            notify("a `state_dict()` or `.data` that was kept does not follow the sharded weights")

    def gather(self, optimizers: list[Any]) -> None:
        """Unshard the model. Optimizer state goes to the CPU, since it may not fit one device."""
        self._sync_point("ends the training loader")
        self._restore_modules()
        for original, shard in self._shards.items():
            original.data = _gathered(shard)
            original.grad = None if shard.grad is None else _gathered(shard.grad)
            original.requires_grad_(shard.requires_grad)
        originals = {shard: original for original, shard in self._shards.items()}
        _swap_parameters(optimizers, originals, lambda tensor: _gathered(tensor).cpu())

    def abandon(self) -> None:
        """Unshard without the other ranks, which leaves the parameters without values."""
        self._restore_modules()
        for original in self._shards:
            original.__class__ = _ReleasedParameter

    def _restore_modules(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._undo_sharding()
        for module, name, original in self._slots:
            original.__class__ = self._kinds[original]
            setattr(module, name, original)


def _gathered(shard: Any) -> Tensor:
    with torch.no_grad():
        return shard.full_tensor().clone()  # drops the padding of uneven shards


def _swap_parameters(
    optimizers: list[Any], new: Mapping[Any, Any], convert: Callable[[Any], Tensor]
) -> None:
    """Swap the optimizers' parameters in place, since schedulers and callbacks hold the groups.

    Step counts stay as they are.
    """
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["params"][:] = [new.get(parameter, parameter) for parameter in group["params"]]
        for old in [parameter for parameter in new if parameter in optimizer.state]:
            optimizer.state[new[old]] = {
                name: convert(value) if isinstance(value, Tensor) and value.ndim else value
                for name, value in optimizer.state.pop(old).items()
            }
