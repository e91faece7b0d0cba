"""What training has changed in a stage's objects, and making the same changes in new ones.

Only changes are kept. So a setting that training never touched follows the config, and data that
was there from the start is not copied.
"""

import io
import itertools
import operator
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.runtime.continuing import kinds, marks
from bridge.runtime.continuing.survey import Node, Survey, pop_attribute, set_attribute
from bridge.runtime.continuing.values import (
    CannotKeepError,
    Decoder,
    Encoder,
    generator_state,
    set_generator_state,
)

Change = tuple[Any, ...]
"""A path, the name of the object's class, how it has changed, and the parts of that."""

_ABSENT = object()


def _same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and type(one) in kinds.PLAIN and one == other)


class Recorder:
    def __init__(self, survey: Survey, encoder: Encoder) -> None:
        self._encoder = encoder
        self.lost = list(survey.unreadable)
        self.altered: set[Node] = set()
        """The objects whose attributes have changed."""
        self._spoilt: set[Node] = set()
        found = [(node, it) for node in survey.by_path.values() for it in self._changes_of(node)]
        self.altered -= self._spoilt
        self.changes: list[Change] = [
            (node.path, type(node.value).__name__, *change)
            for node, change in found
            if change[0] in ("tensor", "generator", "state_dict") or node.owner not in self._spoilt
        ]

    def _changes_of(self, node: Node) -> Iterator[Change]:
        value, encode = node.value, self._encoder.encode
        try:
            if isinstance(value, torch.Tensor):
                if node.has_changed and not (nn.parameter.is_lazy(value) or value.is_meta):
                    _refuse_a_cache(node)
                    gradient = encode(value.grad) if value.is_leaf else None
                    yield "tensor", self._encoder.content(value), value.requires_grad, gradient
            elif isinstance(value, kinds.GENERATORS):
                yield "generator", encode(generator_state(value))
            elif isinstance(node.was, dict):
                yield from self._changed_entries(node)
            elif isinstance(value, list | set | deque | np.ndarray) and node.has_changed:
                _refuse_a_cache(node)
                self.altered.add(node.owner)
                content = value.copy() if isinstance(value, np.ndarray) else list(value)
                yield "content", encode(content, node.is_data)
            elif type(value) in kinds.COUNTING_ITERATORS:
                yield "left", operator.length_hint(value)
            elif _has_moved_unseen(node):
                self._lose(node, node.label, type(value), spoils=False)
        except CannotKeepError as error:
            self._lose(node, node.label, error.kind)
        except Exception:  # an object of the user's may fail in any way
            self._lose(node, node.label, type(value))
        if kinds.has_state_dict(type(value)):
            try:
                yield "state_dict", encode(value.state_dict(), copies=True)
            except Exception:  # the user's own, which Catalyst never called
                self.lost.append(f"{type(value).__name__}.state_dict()")

    def _changed_entries(self, node: Node) -> Iterator[Change]:
        now, encode, entries = node.entries(), self._encoder.encode, []
        if not now and not node.was:
            return
        changed = {k: it for k, it in now.items() if not _same(it, node.was.get(k, _ABSENT))}
        if node.is_data and not node.has_attributes:  # the limit is on all items together
            _, pairs = encode(tuple(changed.items()), is_data=True)
            entries = [tuple(pair) for _, pair in pairs]
        else:
            for key, value in changed.items():
                try:
                    entries.append((encode(key), encode(value, node.is_data)))
                except CannotKeepError as error:
                    own = f"{type(node.value).__name__}.{key}"
                    self._lose(node, own if node.has_attributes else node.label, error.kind)
        kept_order = all(map(_same, node.was, itertools.chain(now, [_ABSENT])))
        if entries or not kept_order:
            self.altered.add(node.owner)
            yield "entries", entries, None if kept_order else encode(list(now), node.is_data)

    def _lose(self, node: Node, label: str, culprit: type | None, spoils: bool = True) -> None:
        """Half of an object's state may be worse than none: a flag says `opened`, and it is not."""
        owner = type(node.owner.value)
        is_ours = kinds.builds_on_ours(owner)
        if spoils and not is_ours and not issubclass(owner, torch.optim.Optimizer | DataLoader):
            self._spoilt.add(node.owner)
        reopens = is_ours and culprit is not None and kinds.is_output(culprit)
        if not (reopens or kinds.has_state_dict(owner)):
            self.lost.append(label)


def _has_moved_unseen(node: Node) -> bool:
    if marks.is_table(node.value):
        return node.has_changed
    return isinstance(node.value, Iterator) and not isinstance(node.value, io.IOBase)


def _refuse_a_cache(node: Node) -> None:
    value = node.value
    if node.is_data and isinstance(value, torch.Tensor | np.ndarray):
        size = value.numel() * value.element_size() if torch.is_tensor(value) else value.nbytes
        if size > marks.BYTES_OF_DATA:
            raise CannotKeepError


def apply(changes: Sequence[Change], survey: Survey, decoder: Decoder) -> list[str]:
    """Returns the names of what could not be put back."""
    tensors = [it for it in changes if it[2] == "tensor"]
    lost = _apply(tensors, survey, decoder)  # first, since new tensors may be views of them
    _part_views(tensors, survey, decoder)
    others = (it for it in changes if it[2] != "tensor")
    # A `load_state_dict` has the last word.
    return lost + _apply(sorted(others, key=lambda it: it[2] == "state_dict"), survey, decoder)


def _part_views(changes: Sequence[Change], survey: Survey, decoder: Decoder) -> None:
    """Two that began in the same memory have overwritten each other, if `.data =` parted them."""
    found = ((survey.by_path.get(path), stored) for path, _, _, stored, *_ in changes)
    saved = [(it.value, stored) for it, stored in found if it and torch.is_tensor(it.value)]
    users = Counter(marks.memory_of(target) for target, _ in saved)
    for target, stored in saved:
        if (memory := marks.memory_of(target)) is not None and users[memory] > 1:
            content = decoder.content(stored).to(target.device)
            if not torch.equal(target.detach(), content):
                target.data = content.clone()


def _apply(changes: Sequence[Change], survey: Survey, decoder: Decoder) -> list[str]:
    lost = []
    for path, kind, how, *parts in changes:
        node = survey.by_path.get(path)
        if node is None or (type(node.value).__name__ != kind and not _is_settled(node, how)):
            lost.append(f"{kind} at {path}")
        elif how == "entries":
            lost += _set_entries(node, decoder, *parts)
        else:
            try:
                _set_whole(node.value, how, decoder, *parts)
            except CannotKeepError:
                lost.append(node.label)
    return lost


def _is_settled(node: Node, how: str) -> bool:
    """A lazy module and its parameters change their class at the first batch."""
    if isinstance(node.value, nn.modules.lazy.LazyModuleMixin) and node.value.cls_to_become:
        node.value.__class__ = node.value.cls_to_become
        return True
    return how == "tensor" and isinstance(node.value, torch.Tensor)


def _set_entries(node: Node, decoder: Decoder, entries: list[Any], order: Any) -> list[str]:
    target, lost = node.value, []
    put: Any = set_attribute if node.has_attributes else operator.setitem
    pop: Any = pop_attribute if node.has_attributes else type(target).pop
    for key, value in entries:
        try:
            put(target, decoder.decode(key), decoder.decode(value))
        except CannotKeepError:
            lost.append(f"{type(node.value).__name__}.{key}" if node.has_attributes else node.label)
    if order is not None:
        present = {key: pop(target, key) for key in node.entries()}
        for key in (it for it in decoder.decode(order) if it in present):
            put(target, key, present[key])
    return lost


def _set_whole(target: Any, how: str, decoder: Decoder, stored: Any, *more: Any) -> None:
    if how == "tensor":
        return _set_tensor(target, decoder.content(stored), more[0], decoder.decode(more[1]))
    value = decoder.decode(stored)
    if how == "generator":
        set_generator_state(target, value)
    elif how == "left":
        deque(itertools.islice(target, max(operator.length_hint(target) - value, 0)), maxlen=0)
    elif how == "state_dict":
        target.load_state_dict(value)
    elif isinstance(target, np.ndarray):
        if target.shape != value.shape:
            raise CannotKeepError
        target[...] = value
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
