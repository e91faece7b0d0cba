"""The copies between GPUs that `nn.DataParallel` is built on. All above them is torch's own."""

import torch
from torch.nn.parallel import _functions, comm

from .devices import index_of
from .storages import moved, tensors_in, where


def _scatter(tensor, devices, chunk_sizes=None, dim=0, streams=None):
    chunks = tensor.split(chunk_sizes, dim) if chunk_sizes else tensor.chunk(len(devices), dim)
    # A batch with few rows leaves the last GPUs without a chunk.
    return tuple(moved(it, index_of(to)) for it, to in zip(chunks, devices, strict=False))


def _gather(tensors, dim=0, destination=None):
    index = None if destination == -1 else index_of("cuda" if destination is None else destination)
    with torch.autocast("cuda", enabled=False):  # the real one only copies
        return torch.cat([moved(it, index) for it in tensors], dim)


def _broadcast_coalesced(tensors, devices, buffer_size=None):
    """The first GPU gets the tensors themselves, which is why its running statistics last."""
    first, *others = map(index_of, devices)
    if any(where(it) != first for it in tensors):
        raise RuntimeError("PRETEND: All tensors must be on devices[0]")
    return [list(tensors), *([moved(it.detach(), index) for it in tensors] for index in others)]


def _reduce_add_coalesced(inputs, destination=None, buffer_size=None):
    index = index_of("cuda" if destination is None else destination)
    columns = ([moved(it, index) for it in copies] for copies in zip(*inputs, strict=True))
    return tuple(sum(others, first) for first, *others in columns)


def _mark_gradients(function):
    """Puts each gradient where its output was, since these functions ask for its device."""
    forward, backward = function.forward, function.backward

    def noting_places(ctx, *args):
        outputs = forward(ctx, *args)
        ctx.places = [where(it) for it in tensors_in(outputs)]
        return outputs

    function.forward = staticmethod(noting_places)
    function.backward = staticmethod(
        lambda ctx, *gradients: backward(ctx, *map(moved, gradients, ctx.places))
    )


def install():
    vars(comm).update(
        scatter=_scatter,
        gather=_gather,
        broadcast_coalesced=_broadcast_coalesced,
        reduce_add_coalesced=_reduce_add_coalesced,
    )
    for name in ("Scatter", "Gather", "Broadcast", "ReduceAddCoalesced"):
        _mark_gradients(getattr(_functions, name))
