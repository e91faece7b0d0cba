"""Weights, gradients and optimizer state, taken apart and put together again."""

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


class _Absent(nn.Parameter):
    """What a parameter is while shards stand in for it, for code that has kept it."""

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
        meet: Callable[[str], object],
    ) -> None:
        self._mesh, self._meet = mesh, meet
        self._slots = [
            (module, name, parameter)
            for module in model.modules()
            for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False)
        ]
        self._kinds = {whole: type(whole) for _, _, whole in self._slots}
        self.blocks = blocks_of(model)
        self._undo_sharding = internals.undoing_fully_shard(model)
        for block in self.blocks:
            fully_shard(block, mesh=mesh, reshard_after_forward=True)
        self._shards = {whole: getattr(module, name) for module, name, whole in self._slots}
        _repoint(optimizers, self._shards, self._spread)
        for whole, shard in self._shards.items():
            shard.grad = None if whole.grad is None else self._spread(whole.grad)
        self._release_wholes()

        def on_state_dict(_: Any, state: dict[str, Any], *__: Any) -> None:
            state.update(apply_to_collection(state, DTensor, self._gathered_to_keep))

        owners = [*model.modules(), *optimizers]
        self._hooks = [it.register_state_dict_post_hook(on_state_dict) for it in owners]

    def _spread(self, whole: Tensor) -> Tensor:
        return distribute_tensor(whole.detach(), self._mesh, [Shard(0)])

    def _gathered_to_keep(self, shard: DTensor) -> Tensor:
        self._meet("reads a `state_dict`")
        return _gathered(shard).cpu()

    def _release_wholes(self) -> None:
        storages = [weakref.ref(whole.untyped_storage()) for whole in self._shards]
        for whole in self._shards:
            whole.grad, whole.data = None, whole.new_empty(0)
            whole.__class__ = _Absent
        if any(storage() is not None for storage in storages):
            notify("a `state_dict()` or `.data` that was kept does not follow the sharded weights")

    def gather(self, optimizers: list[Any]) -> None:
        """The optimizers' state goes to the CPU, since it may not fit on one device."""
        self._meet("ends the training loader")
        self._restore_modules()
        for whole, shard in self._shards.items():
            whole.data = _gathered(shard)
            whole.grad = None if shard.grad is None else _gathered(shard.grad)
            whole.requires_grad_(shard.requires_grad)
        wholes = {shard: whole for whole, shard in self._shards.items()}
        _repoint(optimizers, wholes, lambda it: _gathered(it).cpu())

    def abandon(self) -> None:
        """Needs no other rank, and so leaves the parameters without values."""
        self._restore_modules()
        for whole in self._shards:
            whole.__class__ = _Absent

    def _restore_modules(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._undo_sharding()
        for module, name, whole in self._slots:
            whole.__class__ = self._kinds[whole]
            setattr(module, name, whole)


def _gathered(shard: Any) -> Tensor:
    with torch.no_grad():
        return shard.full_tensor().clone()  # free of the padding of uneven shards


def _repoint(
    optimizers: list[Any], new: Mapping[Any, Any], convert: Callable[[Any], Tensor]
) -> None:
    """In place, since schedulers and callbacks hold the groups. Step counts stay as they are."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["params"][:] = [new.get(it, it) for it in group["params"]]
        for old in [it for it in new if it in optimizer.state]:
            optimizer.state[new[old]] = {
                name: convert(it) if isinstance(it, Tensor) and it.ndim else it
                for name, it in optimizer.state.pop(old).items()
            }
