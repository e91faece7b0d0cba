"""A class of the user's: its source, and the places where it was seen to run."""

import ast
import inspect
import linecache
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.descriptions.optimization import Optimization
from bridge.migration.code.source import parse_quietly
from bridge.migration.generating.form import losses_of
from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.observing.definitions import definitions_in
from bridge.migration.observing.recipe import Listener, Own, Recipe

_BASE_CONSTRUCTOR = re.compile(r"super\([\w, ]*\)\.__init__\(.*\)")


@dataclass(frozen=True)
class Use:
    recipe: Recipe
    own: Own
    listener: Listener | None = None

    def comes_after(self, kind: type = Optimization) -> bool:
        earlier = self.recipe.listeners[: self.recipe.listeners.index(self.listener)]  # type: ignore[arg-type]
        return any(isinstance(one.description, kind) for one in earlier)

    def precedes_loss(self) -> bool:
        """The user's other callbacks may compute one too."""
        later = self.recipe.listeners[self.recipe.listeners.index(self.listener) + 1 :]  # type: ignore[arg-type]
        writes = (one.own and "batch_metrics" in one.own.usage.paths for one in later)
        return bool(losses_of(replace(self.recipe, listeners=later))) or any(writes)


@dataclass
class Rewrite:
    """What a rule makes of a class."""

    way: str
    """For the report."""
    node: Any
    imports: list[str] = field(default_factory=list)
    """The import statements that it needs."""
    descriptions: dict[int, Any] = field(default_factory=dict)
    """What each use now does, by its place among the uses."""
    private: Collection[str] = ()
    """The attributes that code outside the class would no longer find."""


class OwnClass:
    """Raises `UnfitError` for a class whose source does not show all that it does."""

    def __init__(self, uses: list[Use], package: str, is_script: bool, stages: int) -> None:
        self.is_only_stage = stages == 1
        self.uses, self.package, self.is_script = uses, package, is_script
        self.own, self.layout = uses[0].own, uses[0].recipe.plan.state
        self.kind: type = type(self.own.instance)
        if len(self.own.classes) > 1 or type.__subclasses__(self.kind):
            raise UnfitError("it is part of a hierarchy of classes")
        self.file, self.file_tree, self.node = self._source()
        if len(self.node.bases) != 1 or self.node.keywords or self.node.decorators:
            raise UnfitError("it has several bases, or a decorator")
        if matchers.findall(self.node, matchers.Semicolon()):
            raise UnfitError("it has several statements on one line")
        self.methods: dict[str, Any] = {}
        self._others: list[Any] = []
        for member in syntax.split_docstring(self.node)[1]:
            self._take(member)
        if any(name.startswith("on_") for use in uses for name in vars(use.own.instance)):
            raise UnfitError("it is given its events as attributes")
        for name, member in self.own.methods.items():
            homes = (one.function.__qualname__.partition(".")[0] for one in definitions_in(member))
            is_called = name in self.methods or hasattr(self.own.base, name)
            if is_called and any(home != self.kind.__name__ for home in homes):
                raise UnfitError(f"it is given `{name}` outside its body")

    def _source(self) -> tuple[str, ast.Module, Any]:
        members = vars(self.kind).values()
        found = next((one for member in members for one in definitions_in(member)), None)
        file = found.function.__code__.co_filename if found else ""
        text = "".join(linecache.getlines(file))
        tree = parse_quietly(text)
        classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
        named = [node for node in classes if node.name == self.kind.__name__]
        if len(named) != 1 or named[0] not in tree.body:
            raise UnfitError("it has no methods, or is not defined once at the top of a file")
        nodes = (node for node in cst.parse_module(text).body if isinstance(node, cst.ClassDef))
        return file, tree, next(node for node in nodes if node.name.value == self.kind.__name__)

    def _take(self, member: Any) -> None:
        if not isinstance(member, cst.FunctionDef):
            names = syntax.names_in(syntax.tree_of(member), ast.Store)
            is_simple = isinstance(member, cst.SimpleStatementLine)
            if not is_simple or any(hasattr(self.own.base, name) for name in names):
                raise UnfitError("its body has more than methods and constants")
            self._others.append(member)
            return
        name, tree = member.name.value, syntax.tree_of(member)
        decorators = {ast.unparse(one) for one in tree.decorator_list}
        is_method = [one.arg for one in tree.args.args[:1]] == ["self"]
        is_plain = decorators <= {"staticmethod", "property", "torch.no_grad()"} and (
            is_method or "staticmethod" in decorators
        )
        is_special = name.startswith("__") and name != "__init__"
        if not is_plain or is_special or name in self.methods:
            raise UnfitError(f"`{name}` is no plain method")
        self.methods[name] = self._without_idle_base_call(member)

    def _without_idle_base_call(self, method: Any) -> Any:
        """The events of Catalyst's plain callback do nothing."""
        calling = re.compile(r"super\([\w, ]*\)\.on_\w+\(\w+\)")
        body = syntax.split_docstring(method)[1]
        rest = [one for one in body if not calling.fullmatch(syntax.text_of(one))]
        is_changed = self.base_name == "Callback" and rest != body
        return syntax.with_body(method, rest) if is_changed else method

    # Questions

    @property
    def base_name(self) -> str:
        return self.own.base.__name__ if self.own.base else ""

    @property
    def attributes(self) -> set[str]:
        """Those that the class itself defines or sets."""
        return {*self.own.methods, *self.own.usage.set_on_self}

    def values(self) -> Iterator[tuple[str, Any]]:
        """What its objects held in those attributes."""
        for use in self.uses:
            for name in sorted(self.attributes - self.methods.keys()):
                yield name, inspect.getattr_static(use.own.instance, name, None)

    def check_overrides(self, allowed: Collection[str]) -> None:
        for name in self.methods:
            is_catalysts = hasattr(self.own.base, name) or name.startswith("on_")
            if is_catalysts and name not in (*allowed, "__init__"):
                raise UnfitError(f"it has `{name}`")

    def check_dicts(self, function: Any, names: Mapping[str, str]) -> None:
        """A dict of models or criteria is now a `ModuleDict`. `names` spell each part."""
        parents = syntax.parents_in(syntax.tree_of(function))
        for part in sorted(names.keys() & {"model", "criterion"}):
            if not any(isinstance(getattr(use.recipe, part), dict) for use in self.uses):
                continue
            nodes = (node for node in parents if isinstance(node, ast.Name | ast.Attribute))
            for parent in (parents[node] for node in nodes if ast.unparse(node) == names[part]):
                is_view = getattr(parent, "attr", "") in ("keys", "values", "items")
                if not (is_view or isinstance(parent, ast.Subscript | ast.For | ast.comprehension)):
                    raise UnfitError(f"it may need its `{part}` to be a plain dict")

    # The new class

    def constructor(self, base_call: str | None) -> tuple[Any, Any]:
        """Its `__init__` with this call in the place of its base's, and the old call."""
        function = self.methods["__init__"]
        body, call = syntax.split_docstring(function)[1], None
        calls = [one for one in body if _BASE_CONSTRUCTOR.fullmatch(syntax.text_of(one))]
        if len(calls) > 1:
            raise UnfitError("its constructor calls its base's in an unusual way")
        if calls:
            call = syntax.tree_of(calls[0]).value
            given = (node for one in (*call.args, *call.keywords) for node in ast.walk(one))
            if any(isinstance(node, ast.Call | ast.NamedExpr) for node in given):
                raise UnfitError("its constructor computes what its base is given")
        rest, above = [one for one in body if one not in calls], syntax.comment_lines(*calls)
        opening = syntax.statements(*filter(None, [base_call]))
        if body := [*opening, *rest]:
            body[0] = body[0].with_changes(leading_lines=[*above, *body[0].leading_lines])
        return syntax.with_body(function, body), call

    def rebuilt(self, base: str | None, methods: Collection[Any], *constants: str) -> Any:
        """With these methods alone."""
        members = [*self._others, *syntax.statements(*constants), *methods]
        has_docstring = self.node.get_docstring() is not None
        for index, member in enumerate(members):
            lines = list(member.leading_lines)
            is_apart = bool(index and isinstance(member, cst.FunctionDef)) or (
                has_docstring and not index
            )
            comments = [line for line in lines if line.comment]
            blank = [cst.EmptyLine(indent=False)] * is_apart
            members[index] = member.with_changes(leading_lines=[*blank, *comments])
        default = cst.MaybeSentinel.DEFAULT
        bases = [cst.Arg(cst.parse_expression(base))] if base else []
        node = self.node.with_changes(bases=bases, lpar=default, rpar=default)
        return syntax.with_body(node, members)

    def check_stands_alone(self, methods: Collection[Any], offered: Collection[str] = ()) -> None:
        """Nothing in these rewritten methods may still lean on Catalyst's base."""
        known = {*self.attributes, *offered}
        for method in methods:
            tree = syntax.tree_of(method)
            parents = syntax.parents_in(tree)
            for node in syntax.attributes_of(tree):
                if node.attr not in known:
                    raise UnfitError(f"it uses `{node.attr}` of Catalyst's")
            for name in (node for node in ast.walk(tree) if isinstance(node, ast.Name)):
                is_bare = name.id == "self" and not isinstance(parents[name], ast.Attribute)
                call = parents[parents[name]] if name.id == "super" else None
                if is_bare or (call and getattr(call, "attr", "") != "__init__"):
                    raise UnfitError(f"`{tree.name}` hands `self` on, or calls its base")
