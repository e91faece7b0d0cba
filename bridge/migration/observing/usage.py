"""What the user's code does with Catalyst's state, read from its source.

The state is followed through variables, attributes of `self` and calls of the user's own functions.
Wherever else it goes is listed, since nothing is known of what happens to it there.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from bridge.migration.observing.definitions import Definition, definitions_in, is_users
from bridge.migration.observing.lookups import Lookup, lookup_of

_STATE_NAMES = ("state", "runner", "_state", "_runner")
_BY_TEXT = {"getattr": 1, "hasattr": 1, "setattr": 1}
_BY_KEY = {"get_key": 0, "get_attr": 0, "set_key": 1, "set_attr": 1}
_HARMLESS = ("isinstance", "type", "print", "id", "super", *_BY_TEXT)
_HOLDERS = ("loaders", "criterion", "optimizer", "scheduler")
_CHANGING = ("pop", "popitem", "clear", "update", "setdefault", "move_to_end", "load_state_dict")


@dataclass(frozen=True)
class Write:
    path: str
    place: str
    function: str
    is_true: bool
    """The value is the constant `True`."""


@dataclass
class Usage:
    """A path is an attribute of the state, or two, as in `metrics.is_best`. Places are lines."""

    reads: dict[str, str] = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)
    escapes: list[str] = field(default_factory=list)
    of_self: dict[str, str] = field(default_factory=dict)
    """The attributes that methods use of `self` or of `super()`."""
    of_base: set[str] = field(default_factory=set)
    """The methods that are called through `super()` or a class."""
    set_on_self: dict[str, set[str]] = field(default_factory=dict)
    """The functions that assign each attribute."""
    names: set[str] = field(default_factory=set)
    """Every name and attribute, of whatever it is."""
    texts: set[str] = field(default_factory=set)
    callers: dict[str, set[str]] = field(default_factory=dict)
    lookups: dict[Lookup, str] = field(default_factory=dict)
    """What it asks of the state's `callbacks`."""

    @property
    def paths(self) -> dict[str, str]:
        return {write.path: write.place for write in self.writes} | self.reads

    def reaching(self, function: str) -> set[str]:
        """The function, and all that lead to it."""
        found = [function]
        for name in found:  # grows meanwhile
            found += self.callers.get(name, set()).difference(found)
        return set(found)


def usage_of(members: Iterable[Any], self_is_state: bool = False) -> Usage:
    """Of the members of a class, and of all the user's code that they name."""
    methods = [found for member in members for found in definitions_in(member, is_method=True)]
    selves = [one for one in methods if self_is_state and one.is_method and one.parameters]
    return _Reader(methods, {method: method.parameters[0] for method in selves}).read()


def usage_of_function(function: Any, position: int) -> Usage | None:
    """Of one that is given the state at this position. None if its source does not show that."""
    found = list(definitions_in(function)) if inspect.isfunction(function) else []
    if not found or len(found[0].parameters) <= position:
        return None
    return _Reader(found, {found[0]: found[0].parameters[position]}).read()


class _Reader:
    def __init__(self, methods: list[Definition], states: Mapping[Definition, str]) -> None:
        """`states` names a parameter that is the state, whatever it is called."""
        self._usage, self._methods = Usage(), methods
        self._all = self._reachable(methods)
        self._held: dict[str, str] = {}
        self._variables = {found: _given_states(found) for found in self._all}
        for definition, name in states.items():
            self._variables[definition][name] = ""

    def read(self) -> Usage:
        known = -1
        while known < (known := len(self._held) + sum(map(len, self._variables.values()))):
            for definition in self._all:
                self._follow(definition)
        for definition in self._all:
            self._note_names(definition)
        for definition in self._all:
            self._note_uses(definition)
        return self._usage

    def _reachable(self, methods: list[Definition]) -> list[Definition]:
        found, seen = list(methods), {method.function for method in methods}
        for definition in found:  # grows meanwhile
            for value in _globals_named_in(definition):
                if isinstance(value, str | tuple | list | set | frozenset):
                    items = [value] if isinstance(value, str) else value
                    self._usage.texts.update(item for item in items if isinstance(item, str))
                is_class = inspect.isclass(value)
                owners = filter(is_users, value.__mro__) if is_class else ()
                members = [member for owner in owners for member in vars(owner).values()]
                for member in members if is_class else [value]:
                    for other in definitions_in(member, is_class):
                        if other.function not in seen:
                            seen.add(other.function)
                            found.append(other)
        return found

    def _path(self, node: ast.AST, definition: Definition) -> str | None:
        """Empty for the state itself, and None for what is no part of it."""
        if isinstance(node, ast.Name):
            return self._variables[definition].get(node.id)
        if not isinstance(node, ast.Attribute):
            return None
        if _is_self(node.value) and node.attr in self._held:
            return self._held[node.attr]
        owner = self._path(node.value, definition)
        if owner == "":
            return "" if node.attr == "state" else node.attr
        return None if owner is None or "." in owner else f"{owner}.{node.attr}"

    def _follow(self, definition: Definition) -> None:
        for node in ast.walk(definition.node):
            if isinstance(node, ast.Assign):
                if (path := self._path(node.value, definition)) is None:
                    continue
                for target in node.targets:
                    if isinstance(target, ast.Name):
                        self._variables[definition].setdefault(target.id, path)
                    elif _is_on_self(target) and (not path or path in _HOLDERS):
                        self._held.setdefault(target.attr, path)
            elif isinstance(node, ast.Call):
                for callee in self._callees(node):
                    for name, argument in _bound(node, callee):
                        if (path := self._path(argument, definition)) is not None:
                            self._variables[callee].setdefault(name, path)

    def _callees(self, call: ast.Call) -> list[Definition]:
        named = [found for found in self._all if found.name == _called_name(call)]
        is_on_self = _is_on_self(call.func)
        return [found for found in named if is_on_self and found.is_method] or named

    def _note_names(self, definition: Definition) -> None:
        usage = self._usage
        for node in ast.walk(definition.node):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                usage.texts.add(node.value)
            elif isinstance(node, ast.Name | ast.Attribute):
                name = node.id if isinstance(node, ast.Name) else node.attr
                usage.names.add(name)
                usage.callers.setdefault(name, set()).add(definition.name)
            if definition not in self._methods:
                continue
            if isinstance(node, ast.Attribute) and (_is_self(node.value) or _is_super(node.value)):
                usage.of_self.setdefault(node.attr, definition.place(node))
                if isinstance(node.ctx, ast.Store):
                    usage.set_on_self.setdefault(node.attr, set()).add(definition.name)
            if isinstance(node, ast.Call) and is_call_of_base(node):
                usage.of_base.add(_called_name(node))
                usage.of_self.setdefault(_called_name(node), definition.place(node))

    def _note_uses(self, definition: Definition) -> None:
        for parent in ast.walk(definition.node):
            if isinstance(parent, ast.Call):
                self._note_use_by_text(parent, definition)
            self._note_change_in_place(parent, definition)
            for node in _operands(parent):
                path, place = self._path(node, definition), definition.place(node)
                is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
                if is_stored and _is_on_self(node) and node.attr in self._held:
                    continue  # it only keeps a part for later
                if path and isinstance(node, ast.Attribute):
                    self._note(path, place, definition, parent if is_stored else None)
                    if path == "callbacks":
                        self._usage.lookups[lookup_of(node, definition.node)] = place
                elif path == "" and not is_stored and not self._stays_in_sight(parent):
                    self._usage.escapes.append(place)

    def _note_change_in_place(self, node: ast.AST, definition: Definition) -> None:
        """The adapter hands out copies of these dicts, and a wrapper of an optimizer."""
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            path = self._path(node.value, definition)
        elif isinstance(node, ast.Attribute) and node.attr in _CHANGING:
            owner = node.value.value if isinstance(node.value, ast.Subscript) else node.value
            path = self._path(owner, definition)
            if path in ("criterion", "scheduler") and node.attr in ("load_state_dict", "update"):
                return  # these two are the real objects, and may have such methods
        else:
            return
        if path in _HOLDERS or (path == "model" and isinstance(node, ast.Subscript)):
            self._usage.writes.append(Write(path, definition.place(node), definition.name, False))

    def _note(self, path: str, place: str, definition: Definition, write: ast.AST | None) -> None:
        if write is None or isinstance(write, ast.AugAssign):
            self._usage.reads.setdefault(path, place)
        if write is not None:
            is_true = getattr(getattr(write, "value", None), "value", None) is True
            self._usage.writes.append(Write(path, place, definition.name, is_true))

    def _note_use_by_text(self, call: ast.Call, definition: Definition) -> None:
        """Where the name is computed, it may be any text of the code."""
        name = _called_name(call)
        if name in _BY_TEXT and call.args:
            owner, position = call.args[0], _BY_TEXT[name]
        elif name in _BY_KEY and isinstance(call.func, ast.Attribute):
            owner, position = call.func.value, _BY_KEY[name]
        else:
            return
        if (start := self._path(owner, definition)) is None:
            return
        by_keyword = (keyword.value for keyword in call.keywords if keyword.arg == "key")
        key = next(by_keyword, call.args[position] if position < len(call.args) else None)
        texts = [str(key.value)] if isinstance(key, ast.Constant) else sorted(self._usage.texts)
        is_item = name in _BY_KEY and len(call.args) + len(call.keywords) > position + 1
        write = call if name.startswith("set") and not is_item else None
        for text in filter(str.isidentifier, texts):
            path = f"{start}.{text}" if start else text
            self._note(path, definition.place(call), definition, write)
            if path == "callbacks":
                self._usage.lookups[Lookup("unknown")] = definition.place(call)

    def _stays_in_sight(self, parent: ast.AST) -> bool:
        if isinstance(parent, ast.Assign):
            owners = (getattr(target, "value", None) for target in parent.targets)
            return all(owner is None or _is_self(owner) for owner in owners)
        if not isinstance(parent, ast.Call):
            return isinstance(parent, ast.Attribute | ast.Compare | ast.Return | ast.FormattedValue)
        name, receiver = _called_name(parent), getattr(parent.func, "value", None)
        is_inherited = is_call_of_base(parent) or _is_self(receiver) or name.startswith("on_")
        return is_inherited or name in _HARMLESS or bool(self._callees(parent))


def _is_on_self(node: ast.AST) -> TypeGuard[ast.Attribute]:
    return isinstance(node, ast.Attribute) and _is_self(node.value)


def is_call_of_base(call: ast.Call) -> bool:
    """`super().method(...)` or `Base.method(self, ...)`."""
    if not isinstance(call.func, ast.Attribute):
        return False
    receiver = call.func.value
    names_class = ast.unparse(receiver).rpartition(".")[2][:1].isupper()
    return _is_super(receiver) or (names_class and bool(call.args) and _is_self(call.args[0]))


def _given_states(definition: Definition) -> dict[str, str]:
    """An event's argument, and any other that is named as the state is."""
    names = definition.parameters[definition.is_method :]
    of_event = names[:1] if definition.name.startswith("on_") else []
    is_loading = "state_dict" in definition.name or definition.name == "__setstate__"
    return {name: "" for name in names if name in (*of_event, *_STATE_NAMES) and not is_loading}


def _globals_named_in(definition: Definition) -> Iterator[Any]:
    known: Mapping[str, Any] = definition.function.__globals__
    for node in ast.walk(definition.node):
        if isinstance(node, ast.Name) and node.id in known:
            yield known[node.id]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            module = known.get(node.value.id)
            if inspect.ismodule(module) and node.attr in vars(module):
                yield vars(module)[node.attr]


def _operands(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Call):
        return [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
    return [] if isinstance(node, ast.keyword) else list(ast.iter_child_nodes(node))


def _bound(call: ast.Call, callee: Definition) -> Iterator[tuple[str, ast.AST]]:
    passes_self = is_call_of_base(call) and not _is_super(getattr(call.func, "value", None))
    names = callee.parameters[callee.is_method and not passes_self :]
    yield from zip(names, call.args, strict=False)
    yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _is_self(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def _is_super(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and _called_name(node) == "super"
