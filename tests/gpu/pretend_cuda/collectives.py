"""NCCL, played by gloo: a group that was asked for as NCCL refuses CPU tensors."""

import functools

import torch.distributed as dist
from torch._C import DisableTorchFunction

from .operations import backward
from .storages import tensors_in, where

_COLLECTIVES = (
    "all_gather", "all_gather_into_tensor", "all_reduce", "broadcast", "gather", "recv", "reduce",
    "reduce_scatter_tensor", "scatter", "send", "_broadcast_coalesced",
)  # fmt: skip
_nccl_groups = []


def _checked(collective):
    @functools.wraps(collective)
    def checked(*args, **kwargs):
        given = [*args, *kwargs.values()]
        group = next((it for it in given if isinstance(it, dist.ProcessGroup)), dist.group.WORLD)
        on_cpu = any(where(it) is None for it in tensors_in(given))
        if on_cpu and group in _nccl_groups and not backward.depth:
            raise RuntimeError("PRETEND: No backend type associated with device type cpu")
        with DisableTorchFunction():
            return collective(*args, **kwargs)

    return checked


def install():
    join, split, leave = dist.init_process_group, dist.new_group, dist.destroy_process_group

    def init_process_group(backend=None, *args, device_id=None, **kwargs):
        join("gloo", *args, **kwargs)
        if backend == "nccl":
            _nccl_groups.append(dist.group.WORLD)

    def new_group(ranks=None, timeout=None, backend=None, *args, device_id=None, **kwargs):
        group = split(ranks, timeout, "gloo", *args, **kwargs)
        if backend == "nccl" or (backend is None and dist.group.WORLD in _nccl_groups):
            _nccl_groups.append(group)
        return group

    def destroy_process_group(group=None):
        """A group that is still held would keep its connections open."""
        ends_all = group in (None, dist.group.WORLD)
        _nccl_groups[:] = [it for it in _nccl_groups if not ends_all and it is not group]
        leave(group)

    vars(dist).update(
        {name: _checked(getattr(dist, name)) for name in _COLLECTIVES},
        init_process_group=init_process_group,
        new_group=new_group,
        destroy_process_group=destroy_process_group,
    )
