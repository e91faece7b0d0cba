"""A snapshot of the objects that a stage can reach as it starts.

Each gets a path, such as `callbacks/0/history`, by which another process finds its counterpart.
"""

import array
import io
import itertools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import GeneratorType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from bridge.base.introspection import is_ours
from bridge.runtime import internals
from bridge.runtime.continuing import checksums, entries, kinds, library_attributes, sources

_PER_BATCH_ATTRIBUTES = {"batch", "input", "output", "batch_in", "batch_out", "loader", "_loader"}
# The items of a longer collection get no paths, and are saved together if one changes.
_MAX_ITEMS = {False: 20_000, True: 256}


@dataclass(eq=False)
class Node:
    """An object, with enough of its initial content to detect a change."""

    path: str
    value: Any
    holder: "Node | None"
    """The object that has it as an attribute, perhaps inside containers."""
    is_data: bool
    """It is part of a loader or a dataset."""
    label: str
    """Its name in messages."""
    initial: Any = None
    """Its entries, its items, or a signature of its content."""
    has_attributes: bool = False
    is_opaque: bool = False
    """A set or a long collection, whose items have no nodes."""
    watched: Sequence[str] | None = None
    """For a library's module or class, the attributes that the project assigns."""
    items_checksum: int | None = None
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def owner(self) -> "Node":
        return self if self.has_attributes or self.holder is None else self.holder

    @property
    def is_namespace(self) -> bool:
        """Its entries are globals: it is the project's code, or a library's that holds some."""
        return self.watched is not None or entries.is_project_code(self.value)

    def entries(self) -> dict[Any, Any]:
        """The attributes of an object, or the items of a mapping."""
        if not self.has_attributes:
            return dict(self.value)
        if self.watched is not None:
            return entries.read_some(self.value, self.watched)
        skipped = _PER_BATCH_ATTRIBUTES if self.path in ("runner", "state", "stage") else ()
        return {
            name: value for name, value in entries.read(self.value).items() if name not in skipped
        }

    def label_of(self, key: Any) -> str:
        return entries.label_of(self.value, key) if self.has_attributes else self.label

    @property
    def has_changed_inside(self) -> bool:
        return (
            self.items_checksum is not None
            and checksums.items_checksum(self.value) != self.items_checksum
        )

    @property
    def has_changed(self) -> bool:
        """For anything without entries."""
        value = self.value
        if isinstance(value, list | deque | tuple):
            is_same = len(value) == len(self.initial) and all(
                map(operator.is_, value, self.initial)
            )
            return not is_same or self.has_changed_inside
        if isinstance(value, set):
            return value != set(self.initial)
        return self.initial is not None and _signature_of(value) != self.initial


def _signature_of(value: Any) -> Any:
    """None if it is not watched. An iterator with a hidden position always counts as changed."""
    if isinstance(value, torch.Tensor):
        has_gradient = value.is_leaf and value.grad is not None
        flags = value.requires_grad, object() if has_gradient else None
        return checksums.checksum(value), internals.count_writes(value), *flags
    if checksums.is_array(value):
        return checksums.checksum(value), value.shape
    if isinstance(value, kinds.BUFFERS):
        return () if value.closed else (hash(value.getvalue()), value.tell())
    if isinstance(value, bytearray | array.array):
        return hash(bytes(value))
    if isinstance(value, io.IOBase):
        return _place_in(value)
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        return () if frame is None else (frame.f_lasti, [*map(id, frame.f_locals.values())])
    if entries.is_stateful_cache(value):
        return value.cache_info().currsize
    if isinstance(value, itertools.count):
        return repr(value)
    return (
        object() if isinstance(value, Iterator) and not kinds.is_connection(type(value)) else None
    )


def _place_in(file: io.IOBase) -> Any:
    if file.closed or file.writable() or not file.seekable():
        return None
    try:
        return file.tell()
    except OSError:  # it is being read line by line
        return object()


class Snapshot:
    """`mask` hides secrets in the keys that paths are made of."""

    def __init__(self, roots: Mapping[str, Any], mask: Callable[[str], str]) -> None:
        self.by_path: dict[str, Node] = {}
        self.by_id: dict[int, Node] = {}
        self.unreadable: list[str] = []
        self.modules = set(sources.imported_files())
        self.environment = dict(os.environ)
        self.libraries = library_attributes.assigned_by_project()
        self._on_classes = sorted(sources.of_project().assigned_on_classes)
        self._mask = mask
        self._deferred: deque[tuple[Node, str, Any, str]] = deque()
        self.top = Node("", None, None, False, "")
        found = [self._add(self.top, name, root, name) for name, root in roots.items()]
        for root in found:
            self._explore(root)
        names = {holder: f"library {holder.__name__}" for holder in self.libraries}
        self._deferred += ((self.top, name, holder, name) for holder, name in names.items())
        while self._deferred:
            self._explore(self._add(*self._deferred.popleft()))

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

    def _watched_in(self, value: Any) -> list[str] | None:
        if not isinstance(value, type | ModuleType) or entries.is_project_code(value):
            return None
        on_classes = self._on_classes if isinstance(value, type) else []
        return [*self.libraries.get(value, ()), *on_classes] or None

    def _enter(self, node: Node) -> Iterator[Node]:
        try:
            node.watched = self._watched_in(node.value)
            members, parts = _note_members(node), entries.bound_objects(node.value)
            if self._on_classes and node.has_attributes and not node.is_namespace:
                parts.setdefault(f"class {type(node.value).__name__}", type(node.value))
        except Exception:  # an object of the user's, which Catalyst never looked into
            del self.by_path[node.path]
            self.unreadable.append(node.label)
            return
        self._deferred += ((node, name, part, node.label) for name, part in parts.items())
        is_built_in = node.has_attributes and any(map(is_ours, type(node.value).__mro__))
        for index, (key, value) in enumerate(members.items()):
            # A hook's key counts all hooks of the process.
            is_named = type(key) in kinds.PLAIN and "_hooks" not in node.label[-22:]
            name, label = self._mask(str(key if is_named else index)), node.label_of(key)
            # Paths are stored, so they avoid private names of bridge's where there is another way.
            if is_built_in and name.startswith("_"):
                self._deferred.append((node, name, value, label))
            elif child := self._add(node, name, value, label):
                yield child


def _note_members(node: Node) -> Mapping[Any, Any]:
    value = node.value
    if isinstance(value, torch.jit.ScriptModule):
        return {**dict(value.named_parameters()), **dict(value.named_buffers())}
    if isinstance(value, dict | list | set | deque | tuple):
        node.initial = node.entries() if isinstance(value, dict) else list(value)
        node.is_opaque = len(value) > _MAX_ITEMS[node.is_data] or isinstance(value, set)
        if node.is_opaque:
            node.items_checksum = (
                None if isinstance(value, set) else checksums.items_checksum(value)
            )
            return {}
        return node.initial if isinstance(value, dict) else dict(enumerate(value))
    if node.watched or (not checksums.is_array(value) and entries.has_entries(value)):
        node.has_attributes = True
        node.initial = node.entries()
        return node.initial
    node.initial = _signature_of(value)
    return {}
