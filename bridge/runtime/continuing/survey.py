"""The objects of a stage as it starts, each under a path that another process finds it by."""

import contextlib
import operator
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from bridge.runtime import internals
from bridge.runtime.continuing import kinds, marks

_OF_ONE_BATCH = {"batch", "input", "output", "batch_in", "batch_out", "loader", "_loader"}
# Data is large and mostly constant, so it is looked at less closely.
_ITEMS_ENTERED = {False: 20_000, True: 256}
_BYTES_COMPARED = {False: 2**26, True: marks.BYTES_OF_DATA}
_BYTES_COMPARED_IN_ALL = 2**28


@dataclass(eq=False)
class Node:
    """An object, with enough of what it was to tell what has changed."""

    path: str
    value: Any
    holder: "Node | None"
    """The object that has it as an attribute, perhaps inside containers."""
    is_data: bool
    label: str
    was: Any = None
    has_attributes: bool = False
    is_compared_in_full: bool = False

    @property
    def owner(self) -> "Node":
        return self if self.has_attributes or self.holder is None else self.holder

    def entries(self) -> dict[Any, Any]:
        """The attributes of an object, or the items of a mapping."""
        if not self.has_attributes:
            return dict(self.value)
        passing = _OF_ONE_BATCH if self.path in ("runner", "state", "stage") else ()
        return {name: it for name, it in attributes_of(self.value).items() if name not in passing}

    @property
    def has_changed(self) -> bool:
        """For a collection, an array, a table or a tensor."""
        value = self.value
        if isinstance(value, torch.Tensor):
            # A write through `.data` is not counted, so a tensor of modest size is always saved.
            is_modest = not self.is_data and value.numel() * 4 <= _BYTES_COMPARED[False]
            is_modest &= value.layout == torch.strided
            is_weight = isinstance(value, torch.nn.Parameter)
            return is_weight or is_modest or internals.count_writes(value) != self.was
        if isinstance(value, np.ndarray) or marks.is_table(value):
            return marks.checksum(value, self.is_compared_in_full) != self.was
        return len(value) != len(self.was) or not all(map(operator.is_, value, self.was))


def attributes_of(thing: Any) -> dict[str, Any]:
    attributes = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    for name, slot in kinds.slots_of(type(thing)).items():  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):  # it is empty
            attributes[name] = slot.__get__(thing)
    if isinstance(thing, torch.optim.Optimizer):
        attributes.pop("step", None)  # schedulers and each Trainer put their own in its place
    return attributes


def set_attribute(thing: Any, name: str, value: Any) -> None:
    """Past any `__setattr__` or property, as it was read."""
    if (slot := kinds.slots_of(type(thing)).get(name)) is not None:  # type: ignore[arg-type]
        slot.__set__(thing, value)
    else:
        vars(thing)[name] = value


def pop_attribute(thing: Any, name: str) -> Any:
    if (slot := kinds.slots_of(type(thing)).get(name)) is None:  # type: ignore[arg-type]
        return vars(thing).pop(name)
    value = slot.__get__(thing)
    slot.__delete__(thing)
    return value


class Survey:
    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.by_path: dict[str, Node] = {}
        self.by_id: dict[int, Node] = {}
        self.by_other_path: dict[str, Node] = {}
        """For objects with several holders, of which another release may have met another first."""
        self.unreadable: list[str] = []
        self._bytes_to_compare = _BYTES_COMPARED_IN_ALL
        found = [self._add(name, it, None, name == "loaders", name) for name, it in roots.items()]
        for root in filter(None, found):
            waiting = deque([root])
            while waiting:
                waiting += self._enter(waiting.popleft())

    def _add(
        self, path: str, value: Any, holder: Node | None, is_data: bool, label: str
    ) -> Node | None:
        kind: type = type(value)
        if kind in kinds.PLAIN or kinds.is_proxy(kind) or issubclass(kind, np.generic):
            return None
        if id(value) in self.by_id:
            self.by_other_path[path] = self.by_id[id(value)]
            return None
        while path in self.by_path:
            path += "'"
        is_data = isinstance(value, Dataset) or (is_data and not isinstance(value, Sampler))
        node = self.by_path[path] = self.by_id[id(value)] = Node(
            path, value, holder, is_data, label
        )
        return node

    def _enter(self, node: Node) -> Iterator[Node]:
        try:
            members = self._note_members(node)
        except Exception:  # an object of the user's, which Catalyst never looked into
            del self.by_path[node.path]
            self.unreadable.append(node.label)
            return
        is_bulk = len(members) > _ITEMS_ENTERED[node.is_data] and not node.has_attributes
        for index, (key, value) in enumerate(() if is_bulk else members.items()):
            name = key if type(key) in kinds.PLAIN else index
            label = f"{type(node.value).__name__}.{name}" if node.has_attributes else node.label
            if child := self._add(f"{node.path}/{name}", value, node.owner, node.is_data, label):
                yield child

    def _note_members(self, node: Node) -> Mapping[Any, Any]:
        value = node.value
        if isinstance(value, torch.Tensor):
            node.was = internals.count_writes(value)
        elif isinstance(value, np.ndarray):
            if value.nbytes <= min(_BYTES_COMPARED[node.is_data], self._bytes_to_compare):
                node.is_compared_in_full = True
                self._bytes_to_compare -= value.nbytes
            node.was = marks.checksum(value, node.is_compared_in_full)
        elif marks.is_table(value):
            node.was = marks.checksum(value, in_full=False)
        elif isinstance(value, torch.jit.ScriptModule):
            return {**dict(value.named_parameters()), **dict(value.named_buffers())}
        elif isinstance(value, dict):
            node.was = node.entries()
            return node.was
        elif isinstance(value, list | set | deque | tuple):
            node.was = list(value)
            is_entered = not isinstance(value, set) and len(value) <= _ITEMS_ENTERED[node.is_data]
            return dict(enumerate(value)) if is_entered else {}
        elif _has_state_in_attributes(value, node.holder):
            node.has_attributes = True
            node.was = node.entries()
            return node.was
        return {}


def _has_state_in_attributes(value: Any, holder: Node | None) -> bool:
    kind = type(value)
    if isinstance(value, kinds.GENERATORS) or not kinds.has_attributes(kind):
        return False
    if kinds.is_open(kind):
        return True
    # A library of callbacks has helpers of its own.
    package = None if holder is None else str(type(holder.value).__module__).split(".")[0]
    is_helper = package not in ("bridge", "torch") and str(kind.__module__).split(".")[0] == package
    return is_helper and holder is not None and holder.has_attributes and package != "builtins"
