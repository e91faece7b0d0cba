"""Values as what `torch.load(weights_only=True)` reads, and back.

Numbers and text stand for themselves. Anything else is a tuple of a tag and its parts. An object
that the stage began with is named by its path; one made since is an entry in a table.
"""

import enum
import functools
import importlib
import random
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from bridge.runtime.continuing import kinds, marks
from bridge.runtime.continuing.survey import Survey, attributes_of, set_attribute

_BYTES_PER_ITEM = 16
_IMPORTED_AT_FIRST_USE = tuple(
    f"bridge.{it}."
    for it in ("callbacks", "contrib", "data", "faces", "metrics", "model_utils", "utils")
)
_AS_THEY_ARE = frozenset({type(None), bool, int, float})
# Each tensor is an entry of its own in the archive, which is slow for a long history of losses.
_ITEMS_LISTED = 8
_LISTED_TYPES = frozenset({torch.float32, torch.float64, torch.int64, torch.int32, torch.bool})


class CannotKeepError(Exception):
    def __init__(self, kind: type | None = None) -> None:
        self.kind = kind


def _find(module: str, name: str) -> Any:
    """Among what is imported already, so that a state file starts no code but bridge's parts."""
    try:
        if module.startswith(_IMPORTED_AT_FIRST_USE):
            importlib.import_module(module)
        found = functools.reduce(getattr, name.split("."), sys.modules[module])
    except (KeyError, AttributeError, ImportError):
        raise CannotKeepError from None
    if not kinds.can_be_named(found):
        raise CannotKeepError
    return found


def _name_of(thing: Any) -> tuple[str, str]:
    name = str(getattr(thing, "__module__", "")), str(getattr(thing, "__qualname__", ""))
    if _find(*name) is not thing:
        raise CannotKeepError(type(thing))
    return name


def generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.get_state()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif state is not None:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


class Encoder:
    """`shared` are tensors that are equal on all ranks, and stored once beside the records."""

    def __init__(self, survey: Survey, shared: Sequence[torch.Tensor]) -> None:
        self.made: list[Any] = []
        self._known = survey.by_id
        self._shared = {id(it): index for index, it in enumerate(shared)}
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._copies = False
        self._room: float = np.inf
        self._written_as: dict[Any, torch.dtype] = {}
        tensors = (it for it in survey.by_path.values() if isinstance(it.value, torch.Tensor))
        self._owners = {marks.memory_of(it.value): it for it in reversed(list(tensors))}
        self._owners.pop(None, None)

    def encode(self, value: Any, is_data: bool = False, copies: bool = False) -> Any:
        """All of it or nothing. `copies` takes the content of containers that are known, too."""
        made, self._copies = len(self.made), copies
        self._room = marks.BYTES_OF_DATA if is_data else np.inf
        try:
            return self._value(value)
        except Exception as error:  # an object of the user's may fail in any way
            del self.made[made:]
            while len(self._numbers) > made:
                self._numbers.popitem()
            raise CannotKeepError(error.kind if type(error) is CannotKeepError else None) from None

    def content(self, tensor: torch.Tensor) -> Any:
        if (index := self._shared.get(id(tensor))) is not None:
            return index
        if tensor.layout != torch.strided:
            return tensor.detach().cpu()
        data = tensor.detach().as_subclass(torch.Tensor)
        if data.dtype in _LISTED_TYPES and data.numel() <= _ITEMS_LISTED and data.is_contiguous():
            return data.tolist(), data.dtype, tuple(data.shape)
        is_part = data.untyped_storage().nbytes() > data.nbytes
        # torch saves no memory under two types.
        is_recast = self._written_as.setdefault(marks.memory_of(data), data.dtype) != data.dtype
        return data.to("cpu", copy=is_part or is_recast)

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise CannotKeepError

    def _values(self, values: Any) -> list[Any]:
        self._spend(len(values) * _BYTES_PER_ITEM)
        return [it if type(it) in _AS_THEY_ARE else self._value(it) for it in list(values)]

    def _plain(self, value: Any) -> Any:
        if type(value) in (str, bytes):
            self._spend(len(value))
        # Pickled, empty bytes would name a class that torch does not allow.
        return ("bytes", value.decode("latin-1")) if type(value) is bytes else value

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
            return "path" if isinstance(value, Path) else "device", str(value)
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
            factory = self._value(getattr(value, "default_factory", None))
            return kind.__name__, self._values(value), self._values(value.values()), factory
        if kind in kinds.GENERATORS:
            return "generator", kind.__name__, self._value(generator_state(value))
        return self._object(value)

    def _view(self, tensor: torch.Tensor) -> Any:
        """What `model.state_dict()` or `.data` gave follows the weights, and must go on to."""
        owner = self._owners.get(marks.memory_of(tensor))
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
            raise CannotKeepError(np.ndarray)
        raw = torch.from_numpy(np.array(array, order="C").reshape(-1).view(np.uint8))
        return "array", raw, array.dtype.str, array.shape

    def _object(self, value: Any) -> Any:
        kind = type(value)
        is_container = isinstance(value, dict | list | set | tuple | torch.Tensor)
        if not (kinds.is_open(kind) and kinds.has_attributes(kind)) or is_container:
            raise CannotKeepError(kind)
        if isinstance(value, Dataset):
            self._room = min(self._room, marks.BYTES_OF_DATA)
        attributes = attributes_of(value)
        return "object", _name_of(kind), list(attributes), self._values(attributes.values())


class Decoder:
    """`relocate` mends the paths of a run whose folder has been moved."""

    def __init__(
        self,
        survey: Survey,
        made: Sequence[Any],
        shared: Sequence[torch.Tensor],
        device: torch.device,
        relocate: Callable[[str], str],
    ) -> None:
        self._known = survey.by_other_path | survey.by_path
        self._made, self._shared = made, shared
        self._device, self._relocate = device, relocate
        self._built: dict[int, Any] = {}

    def content(self, stored: Any) -> torch.Tensor:
        if isinstance(stored, tuple):
            return torch.tensor(stored[0], dtype=stored[1], device="cpu").reshape(stored[2])
        return self._shared[stored] if isinstance(stored, int) else stored

    def decode(self, stored: Any) -> Any:
        if not isinstance(stored, tuple):
            return self._relocate(stored) if isinstance(stored, str) else stored
        tag, first, *rest = stored
        if tag == "known":
            if first not in self._known or type(self._known[first].value).__name__ != rest[0]:
                raise CannotKeepError
            return self._known[first].value
        if tag == "made":
            if first not in self._built:
                try:
                    self._build(first, *self._made[first])
                except CannotKeepError:
                    self._built.pop(first, None)
                    raise
            return self._built[first]
        return self._constant(tag, first, rest)

    def _all(self, stored: Sequence[Any]) -> list[Any]:
        return [self.decode(it) for it in stored]

    def _constant(self, tag: str, first: Any, rest: list[Any]) -> Any:
        readers: Mapping[str, Callable[[], Any]] = {
            "tuple": lambda: tuple(self._all(first)),
            "frozenset": lambda: frozenset(self._all(first)),
            "Size": lambda: torch.Size(first),
            "bytes": lambda: first.encode("latin-1"),
            "complex": lambda: complex(first, *rest),
            "scalar": lambda: np.array(self.decode(rest[0]), dtype=first)[()],
            "path": lambda: Path(self._relocate(first)),
            "device": lambda: self._place(torch.device(first).type),
            "dtype": lambda: first,
            "range": lambda: range(first, *rest),
            "member": lambda: _find(*first)[rest[0]],
            "record": lambda: tuple.__new__(_find(*first), self._all(rest[0])),
            "method": lambda: getattr(self.decode(first), rest[0]),
            "named": lambda: _find(*first),
        }
        return readers[tag]()

    def _place(self, device_type: str) -> torch.device:
        return torch.device("cpu") if device_type == "cpu" else self._device

    def _build(self, number: int, tag: str, first: Any, *rest: Any) -> None:
        """A container is entered before it is filled, since its items may lead back to it."""
        built: Any
        if tag in kinds.COLLECTIONS:
            self._built[number] = built = deque(maxlen=rest[0]) if tag == "deque" else None
            if built is None:
                self._built[number] = built = kinds.COLLECTIONS[tag]()
            (built.update if tag == "set" else built.extend)(self._all(first))
        elif tag in kinds.MAPPINGS:
            self._built[number] = built = kinds.MAPPINGS[tag]()
            if isinstance(built, defaultdict):
                built.default_factory = self.decode(rest[1])
            for key, item in zip(self._all(first), self._all(rest[0]), strict=True):
                built[key] = item
        elif tag == "object":
            if not kinds.is_open(kind := _find(*first)):
                raise CannotKeepError
            self._built[number] = built = kind.__new__(kind)
            for name, item in zip(rest[0], self._all(rest[1]), strict=True):
                set_attribute(built, name, item)
        else:
            self._built[number] = self._leaf(tag, first, *rest)

    def _leaf(self, tag: str, first: Any, *rest: Any) -> Any:
        if tag == "array":
            return first.numpy().view(rest[0]).reshape(rest[1]).copy()
        if tag == "items":
            array = np.empty(len(first), dtype=rest[0])
            for index, item in enumerate(self._all(first)):
                array[index] = item
            return array.reshape(rest[1])
        if tag == "view":
            whole = self._known[first].value if first in self._known else None
            if not isinstance(whole, torch.Tensor) or whole.stride() != rest[0]:
                raise CannotKeepError
            return whole.data.as_strided(*rest[1:])
        if tag == "generator":
            return _new_generator(first, self.decode(rest[0]))
        device_type, trains, gradient = rest
        tensor = self.content(first).to(self._place(device_type))
        tensor = nn.Parameter(tensor, trains) if tag == "Parameter" else tensor.detach()
        tensor.requires_grad_(trains).grad = self.decode(gradient)
        return tensor


def _new_generator(name: str, state: Any) -> Any:
    generator: Any
    if isinstance(state, torch.Tensor):
        generator = torch.Generator()
    elif name == "Generator":
        generator = np.random.Generator(getattr(np.random, state["bit_generator"])())
    else:
        generator = random.Random() if name == "Random" else np.random.RandomState()
    set_generator_state(generator, state)
    return generator
