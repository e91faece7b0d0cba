"""What training has changed in a stage's objects, and making the same changes in new ones.

Only changes are kept. So a setting that training never touched follows the config, and data that
was there from the start is not copied.
"""

import contextlib
import importlib
import io
import operator
import os
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import nn

from bridge.base.fingerprints import is_table
from bridge.base.state import state_keys
from bridge.runtime.continuing import checksums, entries, kinds, library_attributes, sources
from bridge.runtime.continuing.decoding import Decoder
from bridge.runtime.continuing.encoding import CannotKeepError, Encoder
from bridge.runtime.continuing.snapshot import Node, Snapshot

Change = tuple[Any, ...]
"""The object's path, its class's name, the kind of change, and that kind's stored values."""

_ABSENT = object()


def _same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and type(one) in kinds.PLAIN and one == other)


class ChangeRecorder:
    def __init__(self, snapshot: Snapshot, encoder: Encoder) -> None:
        self._encoder = encoder
        self.lost = list(snapshot.unreadable)
        self.changed_globals: set[str] = set()
        """The labels of the globals, closures and class attributes that have changed."""
        self.changes: list[Change] = [
            (node.path, type(node.value).__name__, *change)
            for node in snapshot.by_path.values()
            for change in self._changes_of(node)
        ]
        for name in sources.imported_files().keys() - snapshot.modules:
            self.changes += self._values_of_module(name)
        # A library that training has imported is missing from the snapshot.
        for holder, names in library_attributes.assigned_by_project().items():
            if holder not in snapshot.libraries:
                self.lost += (
                    f"{holder.__name__}.{name}" for name in entries.read_some(holder, names)
                )
        # The environment is never stored.
        altered = {name for name, _ in os.environ.items() ^ snapshot.environment.items()}
        self.lost += (
            f"os.environ[{name}]" for name in sorted(altered & sources.of_project().texts)
        )

    def _values_of_module(self, name: str) -> Iterator[Change]:
        """A module that training has imported has no snapshot, so all its values are saved."""
        module = sys.modules[name]
        classes = {k: member for k, member in vars(module).items() if isinstance(member, type)}
        holders = {"": module} | {k: cls for k, cls in classes.items() if cls.__module__ == name}
        for place, holder in holders.items():
            for key, value in entries.read(holder).items():
                if not entries.is_definition(value):
                    try:
                        yield name, place, "late", key, self._encoder.encode(value, key=key)
                    except CannotKeepError as error:
                        self.lost += [] if error.is_connection else [entries.label_of(holder, key)]

    def _changes_of(self, node: Node) -> Iterator[Change]:
        value, encode = node.value, self._encoder.encode
        try:
            if isinstance(value, torch.Tensor):
                yield from self._changed_tensor(node)
            elif isinstance(value, kinds.GENERATORS):
                yield "generator", encode(kinds.generator_state(value))
            elif kinds.is_trial(type(value)):
                reports = value.study.get_trials(deepcopy=False)[value.number].intermediate_values
                scores = {
                    name: score for name, score in vars(value).items() if name == "best_score"
                }
                yield "trial", encode((dict(reports), dict(value.user_attrs), scores))
            elif isinstance(node.initial, dict):
                yield from self._changed_entries(node)
            elif type(value) in kinds.SIZED_ITERATORS:
                yield "left", operator.length_hint(value)
            elif node.has_changed:
                _refuse_large_data(node)
                self._note_changed_globals(node, [node.label])
                yield "content", encode(_content_of(value), node.is_data, node.label)
        except Exception:  # an object of the user's may fail in any way
            self._lose(node, node.label)
        if kinds.has_own_state_dict(type(value)):
            try:
                yield "state_dict", encode(value.state_dict(), copies=True)
            except Exception:  # the user's own, which Catalyst never called
                self.lost.append(f"{type(value).__name__}.state_dict()")

    def _changed_tensor(self, node: Node) -> Iterator[Change]:
        tensor, encoder = node.value, self._encoder
        has_values = not (nn.parameter.is_lazy(tensor) or tensor.is_meta)
        if has_values and (encoder.is_shared(tensor) or node.has_changed):
            _refuse_large_data(node)
            gradient = encoder.encode(tensor.grad) if tensor.is_leaf else None
            yield "tensor", encoder.content(tensor), tensor.requires_grad, gradient

    def _changed_entries(self, node: Node) -> Iterator[Change]:
        now, encode, stored = node.entries(), self._encoder.encode, []
        if not now and not node.initial:
            return
        before = {} if node.has_changed_inside else node.initial
        changed = {
            key: item for key, item in now.items() if not _same(item, before.get(key, _ABSENT))
        }
        self._note_changed_globals(node, map(node.label_of, changed))
        if node.is_data and not node.has_attributes:  # the limit is on all items together
            _, pairs = encode(tuple(changed.items()), is_data=True)
            stored = [tuple(pair) for _, pair in pairs]
        else:
            for key, value in changed.items():
                try:
                    stored.append((encode(key), encode(value, node.is_data, key)))
                except CannotKeepError as error:
                    if not error.is_connection:
                        self._lose(node, node.label_of(key))
        if node.has_attributes:
            gone = [key for key in node.initial if key not in now]
            yield from [("entries", stored, None)] if stored else []
            yield from [("deleted", encode(gone))] if gone else []
        else:
            kept_order = all(map(_same, node.initial, chain(now, [_ABSENT])))
            if stored or not kept_order:
                yield "entries", stored, None if kept_order else encode(list(now), node.is_data)

    def _note_changed_globals(self, node: Node, labels: Iterable[str]) -> None:
        if node.owner.is_namespace:
            self.changed_globals.update(labels)

    def _lose(self, node: Node, label: str) -> None:
        """Report unsaved state, unless a holder's own `state_dict` is responsible for it."""
        holder: Node | None = node
        while holder is not None and not holder.is_namespace:
            if kinds.has_own_state_dict(type(holder.value)):
                return
            holder = holder.holder
        self.lost.append(label)


def _content_of(value: Any) -> Any:
    if isinstance(value, list | set | deque):
        return list(value)
    if isinstance(value, io.IOBase):
        return (value.getvalue() if isinstance(value, kinds.BUFFERS) else None), value.tell()
    if checksums.is_array(value) or isinstance(value, bytearray):
        return value.copy()
    raise CannotKeepError


def _refuse_large_data(node: Node) -> None:
    value = node.value
    if node.is_data and isinstance(value, torch.Tensor | np.ndarray):
        size = value.numel() * value.element_size() if torch.is_tensor(value) else value.nbytes
        if size > checksums.MAX_DATASET_BYTES:
            raise CannotKeepError


def apply(changes: Sequence[Change], decoder: Decoder) -> list[str]:
    """Apply the changes, and return the labels of those that could not be restored."""
    for name in {change[0] for change in changes if change[2] == "late"}:
        with contextlib.suppress(ImportError):  # the state may hold objects of its classes
            importlib.import_module(name)
    tensors = [change for change in changes if change[2] == "tensor"]
    lost = _apply(tensors, decoder)  # first, since new tensors may be views of them
    _separate_views(tensors, decoder)
    others = (change for change in changes if change[2] != "tensor")
    # `load_state_dict` runs last, so that it wins.
    return lost + _apply(sorted(others, key=lambda change: change[2] == "state_dict"), decoder)


def _separate_views(changes: Sequence[Change], decoder: Decoder) -> None:
    """Tensors that shared memory until a `.data =` have just overwritten each other."""
    found = ((decoder.find(path), stored) for path, _, _, stored, *_ in changes)
    saved = [(node.value, stored) for node, stored in found if node and torch.is_tensor(node.value)]
    users = Counter(checksums.storage_of(target) for target, _ in saved)
    for target, stored in saved:
        if (memory := checksums.storage_of(target)) is not None and users[memory] > 1:
            content = decoder.content(stored).to(target.device)
            if not torch.equal(target.detach(), content):
                target.data = content.clone()


def _apply(changes: Sequence[Change], decoder: Decoder) -> list[str]:
    lost = []
    for path, kind, how, *parts in changes:
        node = decoder.find(path)
        if how == "late":
            lost += _set_in_module(path, kind, decoder, *parts)
        elif node is None or (
            type(node.value).__name__ != kind and not _adopt_lazy_class(node, how)
        ):
            lost.append(f"{kind} at {path}")
        elif how == "entries":
            lost += _set_entries(node, decoder, *parts)
        elif how == "deleted":
            for key in node.entries().keys() & decoder.decode(parts[0]):
                entries.delete(node.value, key)
        else:
            try:
                _set_whole(node.value, how, decoder, *parts)
            except CannotKeepError:
                lost.append(node.label)
    return lost


def _set_in_module(name: str, place: str, decoder: Decoder, key: str, stored: Any) -> list[str]:
    try:
        module = sys.modules[name]
        entries.write(getattr(module, place) if place else module, key, decoder.decode(stored))
    except (KeyError, CannotKeepError):
        return [f"{name}.{key}"]
    return []


def _adopt_lazy_class(node: Node, how: str) -> bool:
    """A lazy module and its parameters change their class at the first batch."""
    if isinstance(node.value, nn.modules.lazy.LazyModuleMixin) and node.value.cls_to_become:
        node.value.__class__ = node.value.cls_to_become
        return True
    return how == "tensor" and isinstance(node.value, torch.Tensor)


def _set_entries(node: Node, decoder: Decoder, stored: list[Any], order: Any) -> list[str]:
    target, lost = node.value, []
    for key, value in stored:
        try:
            if node.has_attributes:
                entries.write(target, decoder.key_of(target, key), decoder.decode(value))
            else:
                target[decoder.decode(key)] = decoder.decode(value)
        except CannotKeepError:
            lost.append(node.label_of(key))
    if order is not None and node.has_attributes:  # format 1 listed the attributes that were left
        left = {decoder.key_of(target, key) for key in decoder.decode(order)}
        is_ours = bool(state_keys(type(target)))  # it may have gained some since
        for key in () if is_ours else node.entries().keys() - left:
            entries.delete(target, key)
    elif order is not None:
        present = {key: type(target).pop(target, key) for key in node.entries()}
        for key in (key for key in decoder.decode(order) if key in present):
            target[key] = present[key]
    return lost


def _set_whole(target: Any, how: str, decoder: Decoder, stored: Any, *more: Any) -> None:
    if how == "tensor":
        return _set_tensor(target, decoder.content(stored), more[0], decoder.decode(more[1]))
    value = decoder.decode(stored)
    if how == "generator":
        kinds.set_generator_state(target, value)
    elif how == "trial":
        _report_again(target, *value)
    elif how == "left":
        deque(islice(target, max(operator.length_hint(target) - value, 0)), maxlen=0)
    elif how == "state_dict":
        target.load_state_dict(value)
    else:
        _set_content(target, value)


def _report_again(trial: Any, reports: Any, attributes: Any, scores: Any) -> None:
    for step, score in reports.items():
        trial.report(score, step)
    for name, value in attributes.items():
        trial.set_user_attr(name, value)
    vars(trial).update(scores)


def _set_content(target: Any, value: Any) -> None:
    if isinstance(target, np.ndarray):
        if target.shape != value.shape:
            raise CannotKeepError
        target[...] = value
    elif is_table(target):
        target.__setstate__(value.__getstate__())
    elif isinstance(target, io.IOBase):
        if isinstance(target, kinds.BUFFERS):
            target.seek(0)
            target.truncate()
            target.write(value[0])
        target.seek(value[1])
    else:
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(value)


def _set_tensor(target: Any, content: torch.Tensor, trains: bool, gradient: Any) -> None:
    if nn.parameter.is_lazy(target):
        target.materialize(content.shape)
    if (target.shape, target.dtype, target.layout) != (content.shape, content.dtype, torch.strided):
        target.data = content.to(target.device)
    elif not torch.equal(target.detach().cpu(), content):  # a constant may not be writable
        with torch.inference_mode(target.is_inference()):
            target.data.copy_(content)
    if target.is_leaf and not target.is_inference():
        target.requires_grad_(trains)
        target.grad = None if gradient is None else gradient.to(target.device)
