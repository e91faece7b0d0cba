"""What `torch.cuda` and `torch.accelerator` say about the machine."""

import contextlib
import threading
from types import SimpleNamespace

import torch
from torch.nn.parallel import _functions

machine = SimpleNamespace(count=0)
PROPERTIES = SimpleNamespace(
    name="pretend", major=7, minor=0, total_memory=2**34, multi_processor_count=80
)


class _Selected(threading.local):
    """As in CUDA, each thread starts on the first GPU."""

    index = 0


_selected = _Selected()


def index_of(device):
    """The number of the GPU that a name, number or `torch.device` means. None for any other."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type != "cuda":
        return None
    index = _selected.index if device.index is None else device.index
    if index >= machine.count:
        raise RuntimeError(f"PRETEND: CUDA error: invalid device ordinal ({device})")
    return index


def device_of(index):
    return torch.device("cpu") if index is None else torch.device("cuda", index)


def _select(device):
    """Returns the GPU that was selected before. A negative number selects nothing."""
    before = _selected.index
    if device is not None and not (isinstance(device, int) and device < 0):
        if (index := index_of(device)) is None:
            raise ValueError(f"PRETEND: Expected a cuda device, but got: {device}")
        _selected.index = index
    return before


@contextlib.contextmanager
def _selecting(device):
    before = _select(device)
    try:
        yield
    finally:
        _select(before)


def _nothing(*args, **kwargs):
    pass


class Stream(contextlib.nullcontext):
    """All work is done at once, so there is nothing to wait for."""

    wait_stream = synchronize = _nothing

    def __init__(self, *args, **kwargs):
        super().__init__(self)

    def is_capturing(self):
        return False


def _rng_state(device=None):
    return torch.zeros(16, dtype=torch.uint8)


def install():
    common = {"current_stream": Stream, "synchronize": _nothing, "empty_cache": _nothing}
    vars(torch.cuda).update(
        common,
        is_available=lambda: True,
        device_count=lambda: machine.count,
        current_device=lambda: _selected.index,
        set_device=_select,
        _exchange_device=_select,
        _maybe_exchange_device=_select,
        get_device_properties=lambda device=None: PROPERTIES,
        is_bf16_supported=lambda including_emulation=True: True,
        is_current_stream_capturing=lambda: False,
        Stream=Stream,
        stream=contextlib.nullcontext,
        get_rng_state=_rng_state,
        get_rng_state_all=lambda: [_rng_state() for _ in range(machine.count)],
        set_rng_state=_nothing,
        set_rng_state_all=_nothing,
    )
    vars(torch.accelerator).update(
        common,
        current_accelerator=lambda check_available=False: torch.device("cuda"),
        is_available=lambda: True,
        device_count=lambda: machine.count,
        current_device_index=lambda: _selected.index,
        set_device_index=_select,
        device_index=_selecting,
    )
    _functions._get_stream = Stream
    torch.Tensor.record_stream = _nothing
