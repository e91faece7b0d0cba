"""One state of Python's, NumPy's and torch's generators on every rank.

Importing this does not import torch or NumPy, since a script may first set their variables.
"""

import contextlib
import functools
import importlib
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from bridge.base.importing import when_imported
from bridge.runtime.distributed.call_sites import watch_schedulers

States = dict[str, Any]

_VARIABLE = "BRIDGE_RANDOM_STATE"
_ACCESSORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
}
_at_entry: States = {}


def _state_of(module: str) -> Any:
    """In values that JSON can hold."""
    state = getattr(importlib.import_module(module), _ACCESSORS[module][0])()
    if module == "torch":
        return bytes(state.tolist()).hex()
    return [it.tolist() if hasattr(it, "tolist") else it for it in state]


def _set_state(module: str, state: Any) -> None:
    library = importlib.import_module(module)
    if module == "torch":
        state = library.frombuffer(bytearray.fromhex(state), dtype=library.uint8)
    else:
        state = tuple(tuple(it) if isinstance(it, list) else it for it in state)
    getattr(library, _ACCESSORS[module][1])(state)


def capture() -> States:
    return {module: _state_of(module) for module in _ACCESSORS}


def restore(states: States) -> None:
    for module, state in states.items():
        _set_state(module, state)


@contextlib.contextmanager
def drawing_from(states: States) -> Iterator[None]:
    """Inside, the generators go on from `states`, which follows them."""
    outer = capture()
    restore(states)
    try:
        yield
    finally:
        states.update(capture())
        restore(outer)


def note_start(given: States, noted: States) -> None:
    """As their modules are imported, set the generators that are `given`, and note all."""

    def note(module: str) -> None:
        if module in given:
            _set_state(module, given[module])
        noted[module] = _state_of(module)

    for module in _ACCESSORS:
        when_imported(module, functools.partial(note, module))


@functools.cache
def enter_script() -> None:
    """Note where the script starts to draw. A rank that repeats it starts from the same state."""
    note_start(json.loads(os.environ.pop(_VARIABLE, "{}")), _at_entry)
    watch_schedulers()


def environment_for_ranks() -> dict[str, str]:
    """What `enter_script` reads in a rank that this process starts."""
    for module in _ACCESSORS:
        importlib.import_module(module)
    return {_VARIABLE: json.dumps(_at_entry)}


def take_from_first_rank(action: str) -> None:
    """Every rank must call this. `action` is as for `sync_points.exchange`."""
    from bridge.runtime.distributed import sync_points

    cuda = sys.modules["torch"].cuda
    on_gpu = cuda.get_rng_state() if cuda.is_initialized() else None
    states, first_on_gpu = sync_points.exchange(action, (capture(), on_gpu))[0]
    restore(states)
    if first_on_gpu is not None and on_gpu is not None:
        cuda.set_rng_state(first_on_gpu)
    else:
        cuda.manual_seed_all(sys.modules["torch"].initial_seed())
