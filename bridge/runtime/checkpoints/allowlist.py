"""Loading a file by torch's restricted unpickler, with the plain values that old runs stored."""

import contextlib
import functools
import os
import pathlib
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import serialization

_BUILTINS = (bool, bytes, dict, float, frozenset, int, list, range, str, tuple)
_NUMPY_CODES = "?bhilqBHILQefdgFDSUMm"  # not "O": an array of objects
_DEFAULTDICT = "collections.defaultdict"
_one_at_a_time = threading.Lock()  # torch has one allowlist for the whole process


def load_plain(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Read a file onto the CPU. What the user gave to `add_safe_globals` is allowed too."""
    defaults = _DefaultDicts()
    with _one_at_a_time, _allowing({**_plain_globals(), _DEFAULTDICT: defaults}):
        # Given explicitly, so that no variable of torch's turns it off.
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    return defaults.put_back(content)


@functools.cache
def _plain_globals() -> dict[str, Any]:
    dtypes = (type(np.dtype(code)) for code in _NUMPY_CODES)
    kinds = (*_BUILTINS, functools.partial, np.ndarray, np.dtype, *dtypes)
    allowed: dict[str, Any] = {_name_of(kind): kind for kind in kinds}
    builders: list[Any] = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]]
    for home in ("numpy.core.multiarray", "numpy._core.multiarray"):  # before and since NumPy 2
        allowed |= {f"{home}.{builder.__name__}": builder for builder in builders}
    for home in ("pathlib", "pathlib._local"):  # the second in Python 3.13
        for system in ("Posix", "Windows"):
            pure = getattr(pathlib, f"Pure{system}Path")
            allowed[f"{home}.Pure{system}Path"] = pure
            is_native = isinstance(pathlib.Path(), pure)
            allowed[f"{home}.{system}Path"] = pathlib.Path if is_native else pure
    return allowed


def _name_of(entry: Any) -> str:
    return entry[1] if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"


@contextlib.contextmanager
def _allowing(ours: dict[str, Any]) -> Iterator[None]:
    """Unlike `safe_globals`, leaves the user's entries as they were."""
    theirs = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    try:
        serialization.add_safe_globals([entry for entry in theirs if _name_of(entry) not in ours])
        serialization.add_safe_globals([(stand_in, name) for name, stand_in in ours.items()])
        yield
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(theirs)


class _DefaultDicts:
    """torch fills no `defaultdict`, so each is read as an OrderedDict and exchanged afterwards."""

    def __init__(self) -> None:
        self._factories: dict[int, tuple[Any, Callable[[], Any] | None]] = {}
        self._done: dict[int, tuple[Any, Any]] = {}  # holding each original keeps its id its own

    def __call__(self, factory: Callable[[], Any] | None = None) -> OrderedDict[Any, Any]:
        stand_in: OrderedDict[Any, Any] = OrderedDict()
        self._factories[id(stand_in)] = stand_in, factory
        return stand_in

    def put_back(self, value: Any) -> Any:
        if value is self:
            return defaultdict
        if not self._factories or not isinstance(value, dict | list | tuple | functools.partial):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value
            self._done[id(value)] = value, self._exchange(value)
        return self._done[id(value)][1]

    def _exchange(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return functools.partial(*self.put_back((value.func, *value.args)), **value.keywords)
        if isinstance(value, tuple):
            return tuple(map(self.put_back, value)) if type(value) is tuple else value
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            value[key] = self.put_back(item)
        if id(value) in self._factories:
            return defaultdict(self.put_back(self._factories[id(value)][1]), value)
        return value
