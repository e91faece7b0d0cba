"""The mark that puts a storage on a pretend GPU. An index of None means the CPU."""

import os

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from .devices import index_of, machine


def storage_of(tensor):
    """None for a tensor without one, such as a lazy parameter or a batch of `vmap`."""
    with DisableTorchFunction():
        try:
            return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()
        except RuntimeError:
            return None


def where(tensor):
    return getattr(storage_of(tensor), "pretend_gpu", None)


def mark(tensor, index):
    if (storage := storage_of(tensor)) is not None:
        _mark_storage(storage, index)
    return tensor


def _mark_storage(storage, index):
    storage.pretend_gpu = index
    if index is not None:
        vars(machine).setdefault("first_user", os.getpid())


def is_forked():
    """Whether another process had put something on a GPU before it forked this one."""
    return getattr(machine, "first_user", os.getpid()) != os.getpid()


def moved(tensor, index, dtype=None, copy=False, **options):
    copy = copy or where(tensor) != index
    with DisableTorchFunction():
        return mark(tensor.to(dtype=dtype or tensor.dtype, copy=copy, **options), index)


def tensors_in(value):
    if isinstance(value, list | tuple):
        nested = (it for it in value if isinstance(it, Tensor | list | tuple))
        return [tensor for it in nested for tensor in tensors_in(it)]
    return [value] if isinstance(value, Tensor) else []


def _location(storage):
    index = getattr(storage, "pretend_gpu", None)
    return None if index is None else f"cuda:{index}"


def _restore(storage, location):
    if not location.startswith("cuda"):
        return None
    _mark_storage(storage, index_of(location))
    return storage


def install():
    torch.serialization.register_package(1, _location, _restore)
