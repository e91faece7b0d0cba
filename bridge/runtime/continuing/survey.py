"""The objects of a stage as it starts, each under a path that another process finds it by."""

import array
import io
import itertools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from bridge.base.introspection import is_ours
from bridge.runtime import internals
from bridge.runtime.continuing import entries, kinds, marks, sources

_OF_ONE_BATCH = {"batch", "input", "output", "batch_in", "batch_out", "loader", "_loader"}
# The items of a longer collection get no paths, and are saved together if one changes.
_ITEMS_ENTERED = {False: 20_000, True: 256}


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
    """Its entries, its items, or a mark of its content."""
    has_attributes: bool = False
    is_bulk: bool = False
    inner_mark: int | None = None
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def owner(self) -> "Node":
        return self if self.has_attributes or self.holder is None else self.holder

    def entries(self) -> dict[Any, Any]:
        """The attributes of an object, or the items of a mapping."""
        if not self.has_attributes:
            return dict(self.value)
        passing = _OF_ONE_BATCH if self.path in ("runner", "state", "stage") else ()
        return {name: it for name, it in entries.read(self.value).items() if name not in passing}

    def label_of(self, key: Any) -> str:
        return entries.label_of(self.value, key) if self.has_attributes else self.label

    @property
    def has_changed_inside(self) -> bool:
        return self.inner_mark is not None and marks.inner_mark(self.value) != self.inner_mark

    @property
    def has_changed(self) -> bool:
        """For anything without entries."""
        value = self.value
        if isinstance(value, list | deque | tuple):
            is_same = len(value) == len(self.was) and all(map(operator.is_, value, self.was))
            return not is_same or self.has_changed_inside
        if isinstance(value, set):
            return value != set(self.was)
        return self.was is not None and _mark_of(value) != self.was


def _mark_of(value: Any) -> Any:
    """None for what is not watched. Two marks of an iterator whose place is unknown differ."""
    if isinstance(value, torch.Tensor):
        has_gradient = value.is_leaf and value.grad is not None
        flags = value.requires_grad, object() if has_gradient else None
        return marks.checksum(value), internals.count_writes(value), *flags
    if marks.is_array(value):
        return marks.checksum(value), value.shape
    if isinstance(value, kinds.BUFFERS):
        return () if value.closed else (hash(value.getvalue()), value.tell())
    if isinstance(value, bytearray | array.array):
        return hash(bytes(value))
    if isinstance(value, io.IOBase):
        return _place_in(value)
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        return () if frame is None else (frame.f_lasti, [*map(id, frame.f_locals.values())])
    if entries.is_remembering(value):
        return value.cache_info().currsize
    if isinstance(value, itertools.count):
        return repr(value)
    return object() if isinstance(value, Iterator) and not kinds.is_service(type(value)) else None


def _place_in(file: io.IOBase) -> Any:
    if file.closed or file.writable() or not file.seekable():
        return None
    try:
        return file.tell()
    except OSError:  # it is being read line by line
        return object()


class Survey:
    """`mask` hides secrets in the keys that paths are made of."""

    def __init__(self, roots: Mapping[str, Any], mask: Callable[[str], str]) -> None:
        self.by_path: dict[str, Node] = {}
        self.by_id: dict[int, Node] = {}
        self.unreadable: list[str] = []
        self.modules = set(sources.imported_files())
        self.environment = dict(os.environ)
        self._mask = mask
        self._detours: deque[tuple[Node, str, Any, str]] = deque()
        self.top = Node("", None, None, False, "")
        found = [self._add(self.top, name, it, name) for name, it in roots.items()]
        for root in found:
            self._explore(root)
        while self._detours:
            self._explore(self._add(*self._detours.popleft()))

    def _explore(self, first: Node | None) -> None:
        waiting = deque([first] if first else [])
        while waiting:
            waiting += self._enter(waiting.popleft())

    def _add(self, parent: Node, name: str, value: Any, label: str) -> Node | None:
        kind: type = type(value)
        if kind in kinds.PLAIN or kinds.is_proxy(kind) or issubclass(kind, np.generic):
            return None
        while name in parent.children:
            name += "'"
        if id(value) in self.by_id:
            parent.children[name] = self.by_id[id(value)]
            return None
        is_root = parent is self.top
        is_data = name == "loaders" if is_root else parent.is_data
        is_data = isinstance(value, Dataset) or (is_data and not isinstance(value, Sampler))
        path, holder = (name, None) if is_root else (f"{parent.path}/{name}", parent.owner)
        node = Node(path, value, holder, is_data, label)
        parent.children[name] = self.by_path[path] = self.by_id[id(value)] = node
        return node

    def _enter(self, node: Node) -> Iterator[Node]:
        try:
            members, parts = _note_members(node), entries.fixed_parts(node.value)
        except Exception:  # an object of the user's, which Catalyst never looked into
            del self.by_path[node.path]
            self.unreadable.append(node.label)
            return
        self._detours += ((node, name, it, node.label) for name, it in parts.items())
        is_built_in = node.has_attributes and any(map(is_ours, type(node.value).__mro__))
        for index, (key, value) in enumerate(members.items()):
            # A hook's key counts all hooks of the process.
            is_named = type(key) in kinds.PLAIN and "_hooks" not in node.label[-22:]
            name, label = self._mask(str(key if is_named else index)), node.label_of(key)
            # Paths are stored, so they avoid private names of bridge's where there is another way.
            if is_built_in and name.startswith("_"):
                self._detours.append((node, name, value, label))
            elif child := self._add(node, name, value, label):
                yield child


def _note_members(node: Node) -> Mapping[Any, Any]:
    value = node.value
    if isinstance(value, torch.jit.ScriptModule):
        return {**dict(value.named_parameters()), **dict(value.named_buffers())}
    if isinstance(value, dict | list | set | deque | tuple):
        node.was = node.entries() if isinstance(value, dict) else list(value)
        node.is_bulk = len(value) > _ITEMS_ENTERED[node.is_data] or isinstance(value, set)
        if node.is_bulk:
            node.inner_mark = None if isinstance(value, set) else marks.inner_mark(value)
            return {}
        return node.was if isinstance(value, dict) else dict(enumerate(value))
    if not marks.is_array(value) and entries.has_entries(value):
        node.has_attributes = True
        node.was = node.entries()
        return node.was
    node.was = _mark_of(value)
    return {}
