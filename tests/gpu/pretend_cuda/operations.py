"""The function mode that answers `.device`, passes marks on, and raises where CUDA would."""

import contextlib
import threading

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .devices import device_of, index_of
from .storages import is_forked, mark, moved, storage_of, tensors_in, where

# These take tensors of several devices, and answer on the device of the first.
_FIRST_DECIDES = {
    "copy_", "view_as", "expand_as", "reshape_as", "resize_as_", "is_same_size", "ctc_loss",
    "_has_compatible_shallow_copy_type", "lstm", "gru", "rnn_tanh", "rnn_relu", "new_tensor", "new",
    "_pack_padded_sequence", "_pad_packed_sequence", "__deepcopy__", "is_set_to", "result_type",
    "__setstate__", "index_put_", "index_put", "tensor_split", "_foreach_copy_", "backward", "grad",
}  # fmt: skip
_JOINS = {"stack", "cat", "concat", "hstack", "vstack"}
_METADATA = {"__len__", "size", "dim", "numel"}


class _Backward(threading.local):
    """Autograd makes gradients out of the mode's sight, so during a pass they have no mark."""

    depth = 0


backward = _Backward()


class Mode(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _SPECIAL:
            return _SPECIAL[name](func, *args, **kwargs)
        if kwargs.get("device") is not None:
            return _create(name, func, args, kwargs)
        inputs = tensors_in([args, list(kwargs.values())])
        if all(where(it) is None for it in inputs):
            return func(*args, **kwargs)
        if name not in _METADATA and is_forked():
            raise RuntimeError("PRETEND: Cannot re-initialize CUDA in forked subprocess")
        if name in _SPECIAL_ON_A_GPU:
            return _SPECIAL_ON_A_GPU[name](func, *args, **kwargs)
        return _compute(name, func, args, kwargs, inputs)


def _compute(name, func, args, kwargs, inputs):
    gpu = _place_of_result(name, args, inputs)
    with contextlib.nullcontext() if name in ("backward", "grad") else _autocast_as_on_a_gpu():
        result = func(*args, **kwargs)
    if gpu is not None:
        on_cpu = [storage_of(it) for it in inputs if where(it) is None]
        made = tensors_in(result)
        # The lengths of packed sequences stay on the CPU.
        for tensor in made[:1] if name.startswith(("_pack_padded", "_pad_packed")) else made:
            if not any(storage_of(tensor) is it for it in on_cpu):
                mark(tensor, gpu)
    return result


def _place_of_result(name, args, inputs):
    if name in ("__getitem__", "__setitem__"):
        _check_indexing(name, *args)
        return where(args[0])
    if name in _FIRST_DECIDES:
        return where(inputs[0])
    if name in ("tensor", "as_tensor") and not (args and isinstance(args[0], Tensor)):
        return None
    places = [where(it) for it in inputs]
    if len(set(places)) > 1:
        # A CPU scalar goes with any device, unless it is joined or written to.
        writes = name.endswith("_") and (not name.endswith("__") or name.startswith("__i"))
        counted = [it for it in inputs if where(it) is not None or it.ndim or name in _JOINS]
        _require_one_device(name, counted + inputs[:writes])
    return next(it for it in places if it is not None)


def _check_indexing(name, tensor, key, value=None):
    indices = [it for it in tensors_in(key) if it.ndim]
    if any(where(it) not in (None, where(tensor)) for it in indices):
        _require_one_device(name, [tensor, *indices])
    if indices and isinstance(value, Tensor) and value.ndim:
        _require_one_device(name, [tensor, value])


def _require_one_device(name, tensors):
    places = {where(it) for it in tensors}
    if len(places) > 1 and not backward.depth:
        found = " and ".join(sorted(str(device_of(it)) for it in places))
        raise RuntimeError(f"PRETEND: Expected all tensors on the same device: {found} ({name})")


@contextlib.contextmanager
def _autocast_as_on_a_gpu():
    """The CPU's autocast does the work, under the settings that this thread has for CUDA."""

    def settings(kind):
        return torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)

    def set_for_cpu(enabled, dtype):
        torch.set_autocast_enabled("cpu", enabled)
        torch.set_autocast_dtype("cpu", dtype)

    before = settings("cpu")
    set_for_cpu(*settings("cuda"))
    try:
        yield
    finally:
        set_for_cpu(*before)


def _create(name, func, args, kwargs):
    index = index_of(kwargs["device"])
    result = func(*args, **kwargs | ({} if index is None else {"device": "cpu"}))
    if not isinstance(result, Tensor):
        return result
    if name in ("as_tensor", "asarray"):  # these may share their argument's memory
        return moved(result, index)
    return mark(result, index)


def _get(func, tensor, *_):
    name, gpu = getattr(func.__self__, "__name__", ""), where(tensor)
    if gpu is not None and name in ("device", "is_cuda", "is_cpu"):
        return device_of(gpu) if name == "device" else name == "is_cuda"
    value = func(tensor)
    return mark(value, gpu) if name in ("grad", "_grad") and value is not None else value


def _set(func, tensor, value):
    if func.__self__.__name__ == "grad" and value is not None:
        _require_one_device("grad =", [tensor, value])
    return func(tensor, value)


def _with_named_device(func, *args, **kwargs):
    """A bare number means a GPU, which a build without CUDA does not know."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs["device"] = f"cuda:{kwargs['device']}"
    return func(*args, **kwargs)


def _to(func, tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], Tensor):
        return moved(tensor, where(args[0]), args[0].dtype, copy)
    device, dtype, _, layout = _with_named_device(torch._C._nn._parse_to, *args[:3], **kwargs)
    if device is not None and device.type not in ("cpu", "cuda"):
        return func(tensor, *args, **kwargs)
    options = {} if layout is None else {"memory_format": layout}
    index = where(tensor) if device is None else index_of(device)
    return moved(tensor, index, dtype, copy, **options)


def _cuda(func, tensor, device=None, *args, **kwargs):
    return moved(tensor, index_of("cuda" if device is None else device))


def _numpy(func, tensor, *args, force=False, **kwargs):
    if not force:
        raise TypeError(f"PRETEND: can't convert cuda:{where(tensor)} device type tensor to numpy")
    return func(tensor, force=True).copy()


def _type(func, tensor, dtype=None, *args, **kwargs):
    if dtype is None:
        return func(tensor).replace("torch.", "torch.cuda.")
    if isinstance(dtype, torch.dtype):
        return moved(tensor, where(tensor), dtype)
    return func(moved(tensor, None), dtype)  # such as `torch.FloatTensor`, which is the CPU's


_SPECIAL = {
    "__get__": _get,
    "__set__": _set,
    "device": _with_named_device,
    "_parse_to": _with_named_device,
    "to": _to,
    "cuda": _cuda,
    "cpu": lambda func, tensor, **_: moved(tensor, None),
    "type_as": lambda func, tensor, other: moved(tensor, where(other), other.dtype),
    "pin_memory": lambda func, tensor, *_: tensor,
}
_SPECIAL_ON_A_GPU = {
    "numpy": _numpy,
    "__array__": _numpy,
    "type": _type,
    "get_device": lambda func, tensor: where(tensor),
}


def install():
    run_backward, start_thread = torch.autograd._engine_run_backward, threading.Thread.start

    def run_backward_in_mode(*args, **kwargs):
        """A mode is off while it handles a call, but hooks and recomputation need it."""
        backward.depth += 1
        try:
            with Mode():
                return run_backward(*args, **kwargs)
        finally:
            backward.depth -= 1

    def start_thread_in_mode(thread):
        """A mode holds in one thread, and DataParallel has one for each replica."""
        run = thread.run

        def run_in_mode():
            del thread.run
            with Mode():
                run()

        thread.run = run_in_mode
        start_thread(thread)

    torch.autograd._engine_run_backward = run_backward_in_mode
    threading.Thread.start = start_thread_in_mode
    Mode().__enter__()
