"""Encoding values in the types that `torch.load(weights_only=True)` reads.

Numbers and text stand for themselves. Anything else is a tuple of a tag and its parts. An object
that the stage began with is named by its path; one made since is an entry in a table.
"""

import enum
import functools
import importlib
import io
import os
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from bridge.base.secrets import Secrets, is_secret_name
from bridge.moved import present_name
from bridge.runtime.continuing import checksums, entries, kinds
from bridge.runtime.continuing.snapshot import Snapshot

_BYTES_PER_ITEM = 16
_IMPORTED_AT_FIRST_USE = tuple(
    f"bridge.{package}."
    for package in (
        "callbacks",
        "contrib",
        "data",
        "generations",
        "metrics",
        "model_utils",
        "utils",
    )
)
_REDUCIBLE_PACKAGES = (
    *("datetime.", "decimal.", "fractions.", "uuid.", "array.", "itertools."),
    *("numpy.", "pandas.", "scipy.", "sklearn."),
)
_STORED_DIRECTLY = frozenset({type(None), bool, int, float})
# Each tensor is an entry of its own in the archive, which is slow for a long history of losses.
_MAX_ITEMS_AS_LIST = 8
_LISTED_TYPES = frozenset({torch.float32, torch.float64, torch.int64, torch.int32, torch.bool})


class CannotKeepError(Exception):
    def __init__(self, is_connection: bool = False) -> None:
        self.is_connection = is_connection
        """The value is a connection that the project will open again, and not state."""


def _find(module: str, name: str) -> Any:
    """Import only bridge and numerical libraries, so that a state file runs no other code."""
    module, name = present_name(module, name)
    try:
        if module.startswith(_IMPORTED_AT_FIRST_USE) or module.startswith(_REDUCIBLE_PACKAGES):
            importlib.import_module(module)
        return functools.reduce(getattr, name.split("."), sys.modules[module])
    except (KeyError, AttributeError, ImportError):
        raise CannotKeepError from None


def find_named(module: str, name: str) -> Any:
    if not kinds.can_be_named(found := _find(module, name)):
        raise CannotKeepError
    return found


def find_builder(module: str, name: str) -> Any:
    """A class of a numerical library, or one of the private functions that unpickle them."""
    found = _find(module, name)
    is_builder = isinstance(found, type) or name.startswith(("_", "new"))
    if not (
        found in (slice, bytearray) or (is_builder and f"{module}.".startswith(_REDUCIBLE_PACKAGES))
    ):
        raise CannotKeepError
    return found


def _name_of(thing: Any, find: Any = find_named) -> tuple[str, str]:
    name = str(getattr(thing, "__module__", "")), str(getattr(thing, "__qualname__", ""))
    if find(*name) is not thing:
        raise CannotKeepError
    return name


class Encoder:
    """`shared` are tensors that are equal on all ranks, and stored once beside the records."""

    def __init__(
        self, snapshot: Snapshot, shared: Sequence[torch.Tensor], secrets: Secrets
    ) -> None:
        self.made: list[Any] = []
        self._known, self._secrets = snapshot.by_id, secrets
        self._shared = {id(tensor): index for index, tensor in enumerate(shared)}
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._copies = False
        self._bytes_left: float = np.inf
        self._written_as: dict[Any, torch.dtype] = {}
        tensors = (
            node for node in snapshot.by_path.values() if isinstance(node.value, torch.Tensor)
        )
        self._owners = {checksums.storage_of(node.value): node for node in reversed(list(tensors))}
        self._owners.pop(None, None)

    def is_shared(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._shared

    def encode(self, value: Any, is_data: bool = False, key: Any = "", copies: bool = False) -> Any:
        """Encode all of it or nothing. With `copies`, snapshot containers are stored by content."""
        made, self._copies = len(self.made), copies
        self._bytes_left = checksums.MAX_DATASET_BYTES if is_data else np.inf
        try:
            self._refuse_secrets({key: value})
            return self._value(value)
        except Exception as error:  # an object of the user's may fail in any way
            del self.made[made:]
            while len(self._numbers) > made:
                self._numbers.popitem()
            raise CannotKeepError(getattr(error, "is_connection", False)) from None

    def _refuse_secrets(self, named: Any) -> None:
        """A token that came from a file or a server cannot be filled in again."""
        for key, value in named.items():
            is_text = type(value) in (str, bytes) and len(value) > 0
            if is_text and is_secret_name(key) and not self._secrets.split(_as_text(value)):
                raise CannotKeepError

    def content(self, tensor: torch.Tensor) -> Any:
        if (index := self._shared.get(id(tensor))) is not None:
            return index
        if tensor.layout != torch.strided:
            return tensor.detach().cpu()
        data = tensor.detach().as_subclass(torch.Tensor)
        if (
            data.dtype in _LISTED_TYPES
            and data.numel() <= _MAX_ITEMS_AS_LIST
            and data.is_contiguous()
        ):
            return data.tolist(), data.dtype, tuple(data.shape)
        is_part = data.untyped_storage().nbytes() > data.nbytes
        # torch cannot save one storage under two dtypes.
        is_recast = (
            self._written_as.setdefault(checksums.storage_of(data), data.dtype) != data.dtype
        )
        return data.to("cpu", copy=is_part or is_recast)

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise CannotKeepError

    def _values(self, values: Any) -> list[Any]:
        self._spend(len(values) * _BYTES_PER_ITEM)
        return [
            value if type(value) in _STORED_DIRECTLY else self._value(value)
            for value in list(values)
        ]

    def _plain(self, value: Any) -> Any:
        if type(value) not in (str, bytes):
            return value
        self._spend(len(value))
        parts = self._secrets.split(text := _as_text(value))
        stored = text if parts is None else ("text", parts)
        # Pickled, empty bytes would name a class that torch does not allow.
        return ("bytes", stored) if type(value) is bytes else stored

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if kind in kinds.PLAIN:
            return self._plain(value)
        if kind in (tuple, frozenset, torch.Size):
            return kind.__name__, self._values(value)
        known = self._known.get(id(value))
        if known is not None and not (
            self._copies and isinstance(value, dict | list | set | deque)
        ):
            return "known", known.path, kind.__name__
        if (constant := self._constant(value)) is not None:
            return constant
        if id(value) not in self._numbers:
            number = len(self.made)
            self._numbers[id(value)] = number, value  # held, so that its id stays its own
            self.made.append(None)
            self.made[number] = self._new(value)
        return "made", self._numbers[id(value)][0]

    def _constant(self, value: Any) -> Any:
        if isinstance(value, np.generic) and type(item := value.item()) in kinds.PLAIN:
            return "scalar", value.dtype.str, self._plain(item)
        if type(value) is complex:
            return "complex", value.real, value.imag
        if isinstance(value, Path | torch.device):
            return "path" if isinstance(value, Path) else "device", self._plain(str(value))
        if isinstance(value, torch.dtype):
            return "dtype", value
        if isinstance(value, range):
            return "range", value.start, value.stop, value.step
        if isinstance(value, enum.Enum):
            return "member", _name_of(type(value)), value.name
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return "record", _name_of(type(value)), self._values(value)
        if isinstance(value, MethodType):
            return "method", self._value(value.__self__), value.__name__
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            return "named", _name_of(value)
        return None

    def _new(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in (torch.Tensor, nn.Parameter):
            if (view := self._view(value)) is not None:
                return view
            self._spend(value.numel() * value.element_size())
            gradient = self._value(value.grad) if value.is_leaf else None
            trains = value.is_leaf and value.requires_grad
            return kind.__name__, self.content(value), value.device.type, trains, gradient
        if kind is np.ndarray:
            return self._array(value)
        if kind in kinds.COLLECTIONS.values():
            return kind.__name__, self._values(value), getattr(value, "maxlen", None)
        if kind in kinds.MAPPINGS.values():
            self._refuse_secrets(value)
            factory = self._value(getattr(value, "default_factory", None))
            return kind.__name__, self._values(value), self._values(value.values()), factory
        if kind in kinds.GENERATORS:
            return "generator", kind.__name__, self._value(kinds.generator_state(value))
        if isinstance(value, io.IOBase):
            return self._file(value)
        return self._object(value)

    def _view(self, tensor: torch.Tensor) -> Any:
        """A tensor from `state_dict()` or `.data` must go on sharing the weights' memory."""
        owner = self._owners.get(checksums.storage_of(tensor))
        is_own = id(tensor) in self._shared or tensor.requires_grad or type(tensor) is nn.Parameter
        if owner is None or is_own:
            return None
        whole = owner.value
        fills_its_memory = whole.untyped_storage().nbytes() == whole.nbytes
        if whole.dtype != tensor.dtype or not fills_its_memory:
            return None
        place = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        return "view", owner.path, whole.stride(), *place

    def _array(self, array: np.ndarray[Any, Any]) -> Any:
        self._spend(array.nbytes)
        if array.dtype.kind in "OUS":
            return "items", self._values(array.ravel().tolist()), array.dtype.str, array.shape
        if array.dtype.kind not in "biufc":
            return self._reduced(array)
        raw = torch.from_numpy(np.array(array, order="C").reshape(-1).view(np.uint8))
        return "array", raw, array.dtype.str, array.shape

    def _file(self, file: Any) -> Any:
        """A file that is open for writing is reopened for appending."""
        if file.closed:
            raise CannotKeepError(is_connection=True)
        if not (file.writable() and isinstance(file.name, str)) or file.readable():
            raise CannotKeepError
        return "file", self._plain(os.fspath(file.name)), getattr(file, "encoding", None)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if kind in (slice, bytearray) or f"{kind.__module__}.".startswith(_REDUCIBLE_PACKAGES):
            return self._reduced(value)
        if isinstance(value, dict | list) and not isinstance(value, defaultdict):
            self._refuse_secrets(value if isinstance(value, dict) else {})
            items = list(value.items()) if isinstance(value, dict) else list(value)
            attributes = self._value(kinds.attributes_of(value))
            return "subclass", _name_of(kind), self._values(items), attributes
        is_container = isinstance(value, dict | list | set | tuple | torch.Tensor)
        if is_container or not kinds.has_state_in_attributes(value):
            is_iterator = hasattr(kind, "__next__") and not kinds.is_connection(kind)
            raise CannotKeepError(not is_iterator and kinds.holds_a_connection(value))
        if isinstance(value, Dataset):
            self._bytes_left = min(self._bytes_left, checksums.MAX_DATASET_BYTES)
        self._refuse_secrets(attributes := entries.read(value))
        return "object", _name_of(kind), list(attributes), self._values(attributes.values())

    def _reduced(self, value: Any) -> Any:
        """Encode what `__reduce__` returns, as pickle would."""
        builder, arguments, *rest = value.__reduce_ex__(3)
        if any(part is not None for part in rest[1:]):
            raise CannotKeepError
        is_new = builder.__name__ == "__newobj__"
        builder, arguments = (arguments[0], arguments[1:]) if is_new else (builder, arguments)
        state = self._value(rest[0] if rest else None)
        return "reduced", _name_of(builder, find_builder), is_new, self._values(arguments), state


def _as_text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value
