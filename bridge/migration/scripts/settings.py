"""Accounts for each value that a call was given: it stays an expression, or becomes a condition.

So nothing that was observed on one path is frozen without a check in the new script.
"""

import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import libcst as cst

from bridge.base.introspection import is_ours
from bridge.callbacks.base import BaseCallback
from bridge.descriptions.decisions import Checkpoints, EarlyStop
from bridge.descriptions.flow import Phases
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.values import is_plain
from bridge.migration.observing.recipe import Listener, Recipe
from bridge.migration.scripts import carrying
from bridge.migration.scripts.credentials import KEEP_OUT
from bridge.migration.scripts.files import File, called_name
from bridge.migration.scripts.layout import constant, operand
from bridge.migration.scripts.moving import may_change_before
from bridge.migration.scripts.placeholders import Placeholders
from bridge.migration.scripts.running import Invocation, Run
from bridge.migration.scripts.sites import Given, Site
from bridge.releases import Release

RESUMING = ("resume", "resume_model", "resume_runner")
_WRITE_OUT = "Write the value out in the call, and migrate again."


@dataclass(frozen=True)
class Context:
    """What all calls of a project share."""

    run: Run
    placeholders: Placeholders
    package: str
    release: Release
    credentials: Collection[str]
    named_files: Collection[str]
    """The names of the files that the run has read, and the project's sources."""

    @property
    def generation(self) -> int:
        return self.release.generation


class Settings:
    def __init__(self, site: Site, recipe: Recipe, context: Context) -> None:
        self._site, self._file, self._recipe, self._context = site, site.file, recipe, context
        self.generation = context.generation
        self.conditions: list[str] = []
        self.objects: dict[int, str] = {}
        """The expressions for functions and other objects, by their ids."""
        self.must_use: dict[int, str] = {}
        """The names of those that may be others in another run."""
        self.free: dict[int, dict[str, Given]] = {}
        """Folders and the like, which the caller writes, by the id of their callback or logger."""
        self.single_use: list[str] = []
        """The placeholders of callbacks that would remember an earlier training."""
        self._partials: list[Any] = []
        self._metrics: list[Given] = []
        """Catalyst's that the call itself makes, which the module may do without."""

    def original(self, value: Any) -> Any:
        """A description takes a `partial` apart, and the generator makes an equal one."""
        parts = ("func", "args", "keywords")
        equal = (
            one
            for one in self._partials
            if all(getattr(value, part, None) == getattr(one, part) for part in parts)
        )
        return next(equal, value)

    def helper(self, name: str) -> str:
        return self._file.imported(f"{self._context.package}.{name}")

    def fix(self, given: Given, of: Invocation | None = None, path: tuple[Any, ...] = ()) -> None:
        """`of` is the callback that was given it, at `path`."""
        value = given.value
        if isinstance(value, BaseCallback):
            return self._take_member(given)
        if isinstance(value, dict | list | tuple) and not given.is_constant:
            if (items := self._written_items(given)) is None and (
                not is_plain(value) or (of and isinstance(value, dict))
            ):
                text = operand(self._site.text(given))
                keys = constant(list(value) if isinstance(value, dict) else len(value))
                self.conditions.append(f"{_size(value)}({text}) == {keys}")
                items = _items_of(given, text)
            for key, item in (items or {}).items():
                self.fix(item, of, (*path, key))
            if items is not None:
                return None
        if self._is_metric_made_here(given):
            self.objects[id(value)] = self._file.inline(given.node)
            self._metrics.append(given)
        elif not (is_plain(value) or isinstance(value, os.PathLike)):
            self.objects[id(value)] = self._site.text(given)
            self._partials += [value] * isinstance(value, functools.partial)
            self.must_use |= {} if given.is_constant else {id(value): given.name}
        elif not given.is_constant and not (of and self._carries(given, of, path)):
            self._require_equal(given)
        return None

    def _is_metric_made_here(self, given: Given) -> bool:
        is_known = is_ours(type(given.value)) and self._context.run.calls.origin(given.value)
        is_call = bool(is_known) and isinstance(given.node, cst.Call)
        return is_call and self._file.construction(given.node, given.value) is not None

    def _carries(self, given: Given, of: Invocation, path: tuple[Any, ...]) -> bool:
        listener, text = self._listener(of.result), self._site.text(given)
        is_number = isinstance(given.value, int | float) and not isinstance(given.value, bool)
        if not (listener and is_number and carrying.carry(listener, of, path, text)):
            return False
        self.conditions += [f"{operand(text)} > 0"] * (path[0] in carrying.POSITIVE)
        return True

    def _require_equal(self, given: Given) -> None:
        value, text = given.value, operand(self._site.text(given))
        if any(secret in repr(value) for secret in self._context.credentials):
            raise NotPlainError(f"`{given.name}`, which holds a credential", advice=KEEP_OUT)
        if isinstance(value, bool):
            self.conditions.append(text if value else f"not {text}")
        elif isinstance(value, os.PathLike):
            self.conditions.append(f"str({text}) == {constant(value)}")
        else:
            self.conditions.append(f"{text} {'is' if value is None else '=='} {constant(value)}")

    # Callbacks and loggers

    def take_members(self, given: Given) -> None:
        """Of a list or a dict of callbacks or loggers."""
        if not given.value:
            return self.fix(given)
        items = self._written_items(self._moved_here(given))
        if items is None:
            text = operand(self._site.text(given))
            items = _items_of(given, text)
            labels: Any = {key: self._label(item.value) for key, item in items.items()}
            labels = list(labels.items() if isinstance(given.value, Mapping) else labels.values())
            self.conditions.append(
                f"{self.helper('guards.labels_of')}({text}) == {constant(labels)}"
            )
        for item in items.values():
            self._take_member(item, is_checked=item.node is None)
        return None

    def take_monitoring(self, given: Given) -> None:
        """The `monitoring_params` of a W&B runner, which its logger gets."""
        items = self._written_items(given)
        if items is None:
            text = operand(self._site.text(given))
            self.conditions.append(f"list({text}) == {constant(list(given.value))}")
            items = _items_of(given, text)
        self.free[id(self._recipe.runner)] = items

    def _take_member(self, given: Given, is_checked: bool = False) -> None:
        value, made = given.value, self._context.run.made.get(id(given.value))
        is_made_here = isinstance(given.node, cst.Call) and bool(
            self._file.construction(given.node, value)
        )
        if not (is_checked or is_made_here or (self._is_own(value) and self._is_evident(given))):
            text, label = self._site.text(given), constant(self._label(value))
            self.conditions.append(f"{self.helper('guards.label_of')}({text}) == {label}")
        if made is None or self._is_own(value):
            inline = is_made_here and self._file.inline(given.node)
            self.objects[id(value)] = inline or self._site.text(given)
            return
        if is_made_here:
            self._context.placeholders.dissolved.add(given.node)
            arguments = self._site.arguments(given.node, made, self.conditions)
        else:
            text = operand(self._site.text(given))
            arguments = self._context.placeholders.arguments(made, text)
            self.single_use += [text] * self.remembers(value)
        for argument in arguments:
            if self._is_free(value, argument):
                self.free.setdefault(id(value), {})[argument.name] = argument
            else:
                self.fix(argument, made, (argument.name,))

    def _is_evident(self, given: Given) -> bool:
        return self._file.construction(given.node, given.value) is not None

    def _is_own(self, member: Any) -> bool:
        listener = self._listener(member)
        return not is_ours(type(member)) or bool(listener and listener.own)

    def _label(self, member: Any) -> str:
        made = self._context.run.made.get(id(member))
        if made is None or self._is_own(member):
            return type(member).__name__
        return self._context.placeholders.label(made)

    def _listener(self, callback: Any) -> Listener | None:
        return next((one for one in self._recipe.listeners if one.callback is callback), None)

    def _is_free(self, member: Any, given: Given) -> bool:
        if not isinstance(member, BaseCallback) or type(member).__name__ == "WandbLogger":
            return True  # a logger changes no training
        is_saver = isinstance(getattr(self._listener(member), "description", None), Checkpoints)
        resumes = given.name in RESUMING and (given.value is not None or not self._recipe.trains)
        return is_saver and (given.name == "logdir" or resumes)

    def remembers(self, callback: Any) -> bool:
        """Whether Catalyst's would take its state from one training into the next."""
        described = getattr(self._listener(callback), "description", None)
        decides = isinstance(described, EarlyStop | Checkpoints) and self._context.generation < 21
        decides |= "resume" in self.free.get(id(callback), {})  # it served only once
        decides |= isinstance(described, Phases)
        return self._recipe.trains and (decides or getattr(described, "batches_per_step", 1) > 1)

    # What the text shows

    def _written_items(self, given: Given) -> dict[Any, Given] | None:
        nodes = written_items(self._file, given.node)
        values = _items_of(given, "")
        if nodes is None or list(nodes) != list(values):
            return None
        return {
            key: Given(item.name, item.value, node, "", self._file.is_constant(node, item.value))
            for (key, item), node in zip(values.items(), nodes.values(), strict=True)
        }

    def _moved_here(self, given: Given) -> Given:
        """A variable that only this call reads is dissolved, if its items mean the same here."""
        file, site, name = self._file, self._site, given.node
        value = file.only_value(name)
        if value is name or self._written_items(moved := replace(given, node=value)) is None:
            return given
        statement = file.source.statement_of(value)
        if file.references(name) != [name] or not file.always_precedes(statement, site.call, True):
            return given
        if may_change_before(file, value, site.call):
            return given
        file.edits.remove(statement)
        return moved

    def check_all_used(self, used: Collection[int]) -> None:
        """The arguments of a metric whose formula was written out become conditions."""
        for given in self._metrics:
            if id(given.value) not in used and (
                made := self._context.run.calls.origin(given.value)
            ):
                call = Invocation(Path(), 0, made.factory, list(made.args), dict(made.kwargs))
                for argument in self._site.arguments(given.node, call, self.conditions):
                    self.fix(argument)
        for identity, name in self.must_use.items():
            if identity not in used:
                raise NotPlainError(f"`{name}`, which may differ in another run", advice=_WRITE_OUT)


def written_items(file: File, node: Any) -> dict[Any, Any] | None:
    """The expressions in a list, a tuple or a dict that is written out, by index or key."""
    if isinstance(node, cst.List | cst.Tuple):
        is_whole = all(isinstance(one, cst.Element) for one in node.elements)
        return dict(enumerate(one.value for one in node.elements)) if is_whole else None
    pairs: list[Any] | None = None
    if isinstance(node, cst.Dict):
        pairs = [(getattr(one, "key", None), one.value) for one in node.elements]
    elif isinstance(node, cst.Call) and called_name(node) in ("dict", "OrderedDict"):
        if all(one.keyword for one in node.args):
            return {one.keyword.value: one.value for one in node.args if one.keyword}
        first = node.args[0].value
        if len(node.args) > 1 or not isinstance(first, cst.List):
            return written_items(file, first) if len(node.args) == 1 else None
        rows = (written_items(file, one.value) or {} for one in first.elements)
        pairs = [(row.get(0), row.get(1)) for row in rows]
    if pairs is None or not all(isinstance(key, cst.SimpleString) for key, _ in pairs):
        return None
    return {key.evaluated_value: value for key, value in pairs}


def _size(value: Any) -> str:
    return "list" if isinstance(value, dict) else "len"


def _items_of(given: Given, text: str) -> dict[Any, Given]:
    value, name = given.value, given.name.removesuffix("s")
    pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
    return {key: Given(name, item, code=f"{text}[{constant(key)}]") for key, item in pairs}
