"""Gives Python's, NumPy's and torch's random generators the same state on every rank.

Importing this imports neither torch nor NumPy, since a script may first set their environment.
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
from bridge.runtime.coordination.call_sites import watch_schedulers

States = dict[str, Any]

_VARIABLE = "BRIDGE_RANDOM_STATE"
_ACCESSORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
}
_at_entry: States = {}


def _state_of(module: str) -> Any:
    """Return a module's random state as values that JSON can hold."""
    state = getattr(importlib.import_module(module), _ACCESSORS[module][0])()
    if module == "torch":
        return bytes(state.tolist()).hex()
    return [part.tolist() if hasattr(part, "tolist") else part for part in state]


def _set_state(module: str, state: Any) -> None:
    library = importlib.import_module(module)
    if module == "torch":
        state = library.frombuffer(bytearray.fromhex(state), dtype=library.uint8)
    else:
        state = tuple(tuple(part) if isinstance(part, list) else part for part in state)
    getattr(library, _ACCESSORS[module][1])(state)


def capture() -> States:
    return {module: _state_of(module) for module in _ACCESSORS}


def restore(states: States) -> None:
    for module, state in states.items():
        _set_state(module, state)


@contextlib.contextmanager
def drawing_from(states: States) -> Iterator[None]:
    """Draw from `states` inside the block, and update them afterwards."""
    outer = capture()
    restore(states)
    try:
        yield
    finally:
        states.update(capture())
        restore(outer)


def note_start(given: States, noted: States) -> None:
    """As each module is imported, set its state if it is `given`, and record it in `noted`."""

    def note(module: str) -> None:
        if module in given:
            _set_state(module, given[module])
        noted[module] = _state_of(module)

    for module in _ACCESSORS:
        when_imported(module, functools.partial(note, module))


@functools.cache
def enter_script() -> None:
    """Record the random state at the script's start, so that other ranks can start from it."""
    note_start(json.loads(os.environ.pop(_VARIABLE, "{}")), _at_entry)
    watch_schedulers()


def environment_for_ranks() -> dict[str, str]:
    """Return the environment variables that `enter_script` reads in a child rank."""
    for module in _ACCESSORS:
        importlib.import_module(module)
    return {_VARIABLE: json.dumps(_at_entry)}


def take_from_first_rank(action: str) -> None:
    """Adopt rank 0's random state. Every rank must call this; see `sync_points.exchange`."""
    from bridge.runtime.coordination import sync_points

    cuda = sys.modules["torch"].cuda
    on_gpu = cuda.get_rng_state() if cuda.is_initialized() else None
    states, first_on_gpu = sync_points.exchange(action, (capture(), on_gpu))[0]
    restore(states)
    if first_on_gpu is not None and on_gpu is not None:
        cuda.set_rng_state(first_on_gpu)
    else:
        cuda.manual_seed_all(sys.modules["torch"].initial_seed())
