"""One state of Python's, NumPy's and torch's generators on every rank.

Importing this does not import torch or NumPy, since a script may first set their variables.
"""

import base64
import contextlib
import functools
import importlib
import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from bridge.utils.importing import when_imported

States = dict[str, Any]

_VARIABLE = "BRIDGE_RANDOM_STATE"
_ACCESSORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
}
_at_entry: States = {}


def _state_of(module: str) -> Any:
    state = getattr(importlib.import_module(module), _ACCESSORS[module][0])()
    return bytes(state.tolist()) if module == "torch" else state


def _set_state(module: str, state: Any) -> None:
    library = importlib.import_module(module)
    if module == "torch":
        state = library.frombuffer(bytearray(state), dtype=library.uint8)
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


@functools.cache
def enter_script() -> None:
    """Note where the script starts to draw. A rank that repeats it starts from the same state."""
    inherited = os.environ.pop(_VARIABLE, None)
    given = pickle.loads(base64.b64decode(inherited)) if inherited else {}

    def note(module: str) -> None:
        if module in given:
            _set_state(module, given[module])
        _at_entry[module] = _state_of(module)

    for module in _ACCESSORS:
        when_imported(module, functools.partial(note, module))


def environment_for_ranks() -> dict[str, str]:
    """What `enter_script` reads in a rank that this process starts."""
    for module in _ACCESSORS:
        importlib.import_module(module)
    return {_VARIABLE: base64.b64encode(pickle.dumps(_at_entry)).decode()}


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
