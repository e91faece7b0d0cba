"""Rebuilding the values that `encoding` has stored."""

import os
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bridge.base.secrets import Secrets
from bridge.runtime.continuing import entries, kinds
from bridge.runtime.continuing.encoding import CannotKeepError, find_builder, find_named
from bridge.runtime.continuing.snapshot import Node, Snapshot

_MAPPINGS = kinds.MAPPINGS | {"BatchValues": dict}  # format 1 has this tag for batch metrics


class Decoder:
    """`made` is the encoder's table of new objects. `relocate` rewrites a moved logdir's paths."""

    def __init__(
        self,
        snapshot: Snapshot,
        made: Sequence[Any],
        shared: Sequence[torch.Tensor],
        device: torch.device,
        secrets: Secrets,
        relocate: Callable[[str], str],
    ) -> None:
        self._snapshot, self._made, self._shared = snapshot, made, shared
        self._device, self._secrets, self._relocate = device, secrets, relocate
        self._built: dict[int, Any] = {}

    def find(self, path: str) -> Node | None:
        return self._snapshot.by_path.get(path)

    def key_of(self, holder: Any, stored: Any) -> str:
        """Decode the name of one of the holder's attributes."""
        return str(self.decode(stored))

    def content(self, stored: Any) -> torch.Tensor:
        if isinstance(stored, tuple):
            return torch.tensor(stored[0], dtype=stored[1], device="cpu").reshape(stored[2])
        return self._shared[stored] if isinstance(stored, int) else stored

    def decode(self, stored: Any) -> Any:
        if not isinstance(stored, tuple):
            return self._relocate(stored) if isinstance(stored, str) else stored
        tag, first, *rest = stored
        if tag == "known":
            if (node := self.find(first)) is None or type(node.value).__name__ != rest[0]:
                raise CannotKeepError
            return node.value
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
        return [self.decode(item) for item in stored]

    def _constant(self, tag: str, first: Any, rest: list[Any]) -> Any:
        readers: Mapping[str, Callable[[], Any]] = {
            "tuple": lambda: tuple(self._all(first)),
            "frozenset": lambda: frozenset(self._all(first)),
            "Size": lambda: torch.Size(first),
            "bytes": lambda: self.decode(first).encode("latin-1"),
            "text": lambda: self._relocate(self._with_secrets(first)),
            "complex": lambda: complex(first, *rest),
            "scalar": lambda: np.array(self.decode(rest[0]), dtype=first)[()],
            "path": lambda: Path(self.decode(first)),
            "device": lambda: self._place(torch.device(first).type),
            "dtype": lambda: first,
            "range": lambda: range(first, *rest),
            "member": lambda: find_named(*first)[rest[0]],
            "record": lambda: tuple.__new__(find_named(*first), self._all(rest[0])),
            "method": lambda: getattr(self.decode(first), rest[0]),
            "named": lambda: find_named(*first),
        }
        return readers[tag]()

    def _with_secrets(self, parts: list[Any]) -> str:
        try:
            return self._secrets.join(parts)
        except LookupError:
            raise CannotKeepError from None

    def _place(self, device_type: str) -> torch.device:
        return torch.device("cpu") if device_type == "cpu" else self._device

    def _build(self, number: int, tag: str, first: Any, *rest: Any) -> None:
        """A container is registered before it is filled, since its items may refer to it."""
        built: Any
        if tag in kinds.COLLECTIONS:
            self._built[number] = built = deque(maxlen=rest[0]) if tag == "deque" else None
            if built is None:
                self._built[number] = built = kinds.COLLECTIONS[tag]()
            (built.update if tag == "set" else built.extend)(self._all(first))
        elif tag in _MAPPINGS:
            self._built[number] = built = _MAPPINGS[tag]()
            if isinstance(built, defaultdict):
                built.default_factory = self.decode(rest[1])
            for key, item in zip(self._all(first), self._all(rest[0]), strict=True):
                built[key] = item
        elif tag == "subclass":
            kind = find_named(*first)
            base: Any = next(
                container for container in (OrderedDict, dict, list) if issubclass(kind, container)
            )
            self._built[number] = built = base.__new__(kind)
            for item in self._all(rest[0]):  # bypassing the subclass's overrides
                if base is list:
                    list.append(built, item)
                else:
                    base.__setitem__(built, *item)
            for name, item in self.decode(rest[1]).items():
                entries.write(built, name, item)
        elif tag == "object":
            if not (
                kinds.is_saved_by_attributes(kind := find_named(*first))
                or kinds.is_pure_python_class(kind)
            ):
                raise CannotKeepError
            self._built[number] = built = kind.__new__(kind)
            for name, item in zip(rest[0], self._all(rest[1]), strict=True):
                entries.write(built, self.key_of(built, name), item)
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
            whole = getattr(self.find(first), "value", None)
            if not isinstance(whole, torch.Tensor) or whole.stride() != rest[0]:
                raise CannotKeepError
            return whole.data.as_strided(*rest[1:])
        if tag == "file":
            if not os.path.exists(name := self.decode(first)):
                raise CannotKeepError
            return open(name, "a" if rest[0] else "ab", encoding=rest[0])
        if tag == "reduced":
            return _rebuild(find_builder(*first), rest[0], self._all(rest[1]), self.decode(rest[2]))
        if tag == "generator":
            return _new_generator(first, self.decode(rest[0]))
        device_type, trains, gradient = rest
        tensor = self.content(first).to(self._place(device_type))
        tensor = nn.Parameter(tensor, trains) if tag == "Parameter" else tensor.detach()
        tensor.requires_grad_(trains).grad = self.decode(gradient)
        return tensor


def _rebuild(builder: Any, is_new: bool, arguments: list[Any], state: Any) -> Any:
    built = builder.__new__(builder, *arguments) if is_new else builder(*arguments)
    if state is not None and hasattr(built, "__setstate__"):
        built.__setstate__(state)
    elif state is not None:
        vars(built).update(state)
    return built


def _new_generator(name: str, state: Any) -> Any:
    generator: Any
    if isinstance(state, torch.Tensor):
        generator = torch.Generator()
    elif name == "Generator":
        generator = np.random.Generator(getattr(np.random, state["bit_generator"])())
    else:
        generator = random.Random() if name == "Random" else np.random.RandomState()
    kinds.set_generator_state(generator, state)
    return generator
