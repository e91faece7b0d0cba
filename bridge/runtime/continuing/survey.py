"""The objects of a stage as it starts, each under a path that another process finds it by."""

import operator
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from bridge.runtime import internals
from bridge.runtime.continuing import kinds

_OF_ONE_BATCH = {"batch", "input", "output", "batch_in", "batch_out", "loader", "_loader"}
# Data is large and mostly constant, so it is looked at less closely.
_ITEMS_ENTERED = {False: 20_000, True: 256}
_BYTES_COMPARED = {False: 2**26, True: 2**20}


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
        """For a collection, an array or a tensor."""
        value = self.value
        if isinstance(value, torch.Tensor):
            # A write through `.data` is not counted, so a tensor of modest size is always saved.
            is_modest = not self.is_data and value.numel() * 4 <= _BYTES_COMPARED[False]
            is_weight = isinstance(value, torch.nn.Parameter)
            return is_weight or is_modest or internals.count_writes(value) != self.was
        if isinstance(value, np.ndarray):
            return self.was is not None and _checksum(value, self.is_data) != self.was
        return len(value) != len(self.was) or not all(map(operator.is_, value, self.was))


def attributes_of(thing: Any) -> dict[str, Any]:
    attributes = dict(vars(thing))
    if isinstance(thing, torch.optim.Optimizer):
        attributes.pop("step", None)  # schedulers and each Trainer put their own in its place
    return attributes


def _checksum(array: np.ndarray[Any, Any], is_data: bool) -> int | None:
    is_readable = type(array) is np.ndarray and array.dtype.kind in "biufc"
    fits = array.nbytes <= _BYTES_COMPARED[is_data]
    return zlib.crc32(array.tobytes()) if is_readable and fits else None


class Survey:
    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.by_path: dict[str, Node] = {}
        self.by_id: dict[int, Node] = {}
        found = [self._add(name, it, None, name == "loaders", name) for name, it in roots.items()]
        for root in filter(None, found):
            waiting = deque([root])
            while waiting:
                waiting += self._enter(waiting.popleft())

    def _add(
        self, path: str, value: Any, holder: Node | None, is_data: bool, label: str
    ) -> Node | None:
        if type(value) in kinds.PLAIN or id(value) in self.by_id or isinstance(value, np.generic):
            return None
        while path in self.by_path:
            path += "'"
        is_data = isinstance(value, Dataset) or (is_data and not isinstance(value, Sampler))
        node = self.by_path[path] = self.by_id[id(value)] = Node(
            path, value, holder, is_data, label
        )
        return node

    def _enter(self, node: Node) -> Iterator[Node]:
        members = self._note_members(node)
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
            node.was = _checksum(value, node.is_data)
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
    if isinstance(value, kinds.GENERATORS) or not getattr(kind, "__dictoffset__", 0):
        return False
    if kinds.is_open(kind):
        return True
    # A library of callbacks has helpers of its own.
    package = None if holder is None else str(type(holder.value).__module__).split(".")[0]
    is_helper = package not in ("bridge", "torch") and str(kind.__module__).split(".")[0] == package
    return is_helper and holder is not None and holder.has_attributes and package != "builtins"
