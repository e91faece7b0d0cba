"""Chooses each class's way, and tries again without a rewrite that turns out not to fit."""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import libcst as cst
from libcst.codemod.visitors import ImportItem

from bridge.migration.code import CopiedProject, Rule, Source, with_imports
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Generator
from bridge.migration.generating.form import running_code, stands_alone
from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import (
    callbacks,
    experiments,
    helpers,
    merging,
    metrics,
    steps,
    syntax,
    watchers,
)
from bridge.migration.idioms.reading import OwnClass, Rewrite, Use
from bridge.migration.observing.definitions import place_of
from bridge.migration.observing.recipe import Recipe

_Result = TypeVar("_Result")


def with_idioms(draft: Callable[["Idioms"], _Result], refusal: str | None = None) -> _Result:
    """`draft` writes the project, from copies of its recipes. A `refusal` holds for every class."""
    reasons: dict[type, str] = {}
    while True:
        idioms = Idioms(reasons, refusal)
        try:
            return draft(idioms)
        except UnfitError as error:
            assert error.kind is not None and error.kind not in reasons
            reasons[error.kind] = error.reason
        except NotPlainError as error:
            if not idioms.rewrites:
                raise
            refusal = f"rewritten, the project could not have {error}"


class Idioms:
    """`choose` changes the recipes. The object is then a rule for `copy_code`."""

    def __init__(self, reasons: dict[type, str], refusal: str | None) -> None:
        self._reasons, self._refusal = dict(reasons), refusal
        self._classes: dict[type, OwnClass] = {}
        self._seen: list[type] = []
        self._nodes: dict[type, list[Any]] = {}
        self.rewrites: dict[type, Rewrite] = {}
        self.runner: type | None = None
        """The class that becomes the LightningModule."""

    @staticmethod
    def copy_of(recipe: Recipe) -> Recipe:
        listeners, natives = list(map(replace, recipe.listeners)), [*recipe.lightning_callbacks]
        return replace(recipe, listeners=listeners, lightning_callbacks=natives)

    def choose(self, recipes: list[Recipe], package: str, is_script: bool) -> None:
        """The runner comes first, since its step decides what runs after the optimizer."""
        self._recipes, self._package, self._is_script = recipes, package, is_script
        runners, builders, listeners = (defaultdict[type, list[Use]](list) for _ in range(3))
        for recipe in recipes:
            if (own := recipe.own_runner) and own in running_code(recipe):
                runners[type(own.instance)].append(Use(recipe, own))
            if (own := recipe.own_experiment) and not stands_alone(own):
                builders[type(own.instance)].append(Use(recipe, own))
            for listener in recipe.listeners:
                if listener.own and listener.own.classes:
                    listeners[type(listener.callback)].append(Use(recipe, listener.own, listener))
        groups = (runners, self._runner), (listeners, self._callback), (builders, self._builder)
        names = Counter(kind.__name__ for group, _ in groups for kind in group)
        for group, rule in groups:
            for kind, uses in group.items():
                self._seen.append(kind)
                if self._refusal:
                    self._reasons.setdefault(kind, self._refusal)
                if names[kind.__name__] > 1:  # its file may have been imported twice
                    self._reasons.setdefault(kind, "another class has its name")
                if kind in self._reasons:
                    continue
                try:
                    own_class = OwnClass(uses, package, is_script, len(recipes))
                    self._classes[kind], self.rewrites[kind] = own_class, rule(own_class)
                except UnfitError as error:
                    self._reasons[kind] = error.reason

    def _runner(self, own: OwnClass) -> Rewrite:
        if len(own.uses) != len(self._recipes):
            raise UnfitError("the project has another runner too")
        rewrite = steps.rewrite(own)
        for use in own.uses:
            steps.apply(use.recipe, use.own, rewrite, self._is_script)
        self.runner = own.kind
        return rewrite

    def _callback(self, own: OwnClass) -> Rewrite:
        listeners: list[Any] = [use.listener for use in own.uses]
        if any(one.is_main_rank_only or one.is_logger for one in listeners):
            raise UnfitError("it is a logger, or runs on the main rank alone")
        if not self._is_script:
            if any(use.recipe.hook_call("get_callbacks") for use in own.uses):
                raise UnfitError("`get_callbacks` hands it over")
            if len({id(one.callback) for one in listeners}) < len(listeners):
                raise UnfitError("one object of it serves several stages")
        others = (one for recipe in self._recipes for one in running_code(recipe))
        if any(own.own.name in one.usage.names for one in others if own.kind not in one.classes):
            raise UnfitError("another callback or the runner names it")
        events = callbacks.events_of(own)
        if events == set(metrics.EVENTS):
            rewrite = metrics.rewrite(own)
        elif events and events <= watchers.hooks_for(own).keys():
            rewrite = watchers.rewrite(own)
        elif events <= set(helpers.EVENTS):
            rewrite = helpers.rewrite(own)
        else:
            raise UnfitError(f"no rule covers {', '.join(f'`{one}`' for one in sorted(events))}")
        _check_imports(own, rewrite.imports)
        for index, listener in enumerate(listeners):
            listener.own, listener.description = None, rewrite.descriptions[index]
        return rewrite

    def _builder(self, own: OwnClass) -> Rewrite:
        code = (one for recipe in self._recipes for one in running_code(recipe))
        if any("experiment" in one.usage.names for one in code):
            raise UnfitError("a callback or the runner uses it")
        rewrite = experiments.rewrite(own)
        for use in own.uses:
            experiments.apply(use.recipe, use.own)
        return rewrite

    def take_module(self, generator: Generator) -> None:
        """Where there is a `runner`, the generated classes go into its file."""
        assert self.runner is not None
        rewrite: Any = self.rewrites[self.runner]
        source = generator.module_source(self.runner.__name__)
        try:
            self._nodes[self.runner], rewrite.imports = merging.merge(
                rewrite, source, self._package
            )
            if self._is_script and len(self._nodes[self.runner]) > 1:
                raise UnfitError("the script runs it in several ways")
            added = [node.name.value for node in self._nodes[self.runner][1:]]
            _check_imports(self._classes[self.runner], rewrite.imports, added)
        except UnfitError as error:
            raise UnfitError(error.reason, self.runner) from None

    # The user's files

    def after(self, generator: Generator) -> Rule:
        """For a script, whose stages are generated by the rule before this one."""

        def rule(project: CopiedProject, source: Source) -> cst.Module:
            if self.runner and not self._nodes:
                self.take_module(generator)
            return self(project, source)

        return rule

    def __call__(self, project: CopiedProject, source: Source) -> cst.Module:
        module = source.module
        for kind, rewrite in self.rewrites.items():
            own = self._classes[kind]
            old = _definition_in(source, own)
            if self._is_script:
                _check_outside(source, own, rewrite, old, is_runner=kind is self.runner)
            if old is None:
                continue
            body = list(module.body)
            place = next(
                index
                for index, node in enumerate(body)
                if isinstance(node, cst.ClassDef) and node.name.value == old.name
            )
            new, *more = self._nodes.get(kind, [rewrite.node])
            new = new.with_changes(leading_lines=body[place].leading_lines)
            body[place : place + 1] = [new, *more]
            items = [item for line in rewrite.imports for item in _import_items(line)]
            module = with_imports(module.with_changes(body=body), items)
        return module

    def ways(self) -> list[tuple[str, str, str]]:
        """For the report: each class, its place, and what has become of it."""

        def way(kind: type) -> str:
            if kind in self.rewrites:
                return f"{self.rewrites[kind].way}."
            return f"Unchanged, behind the adapter: {self._reasons[kind]}."

        return [(f"`{kind.__name__}`", place_of(kind), way(kind)) for kind in self._seen]


def _definition_in(source: Source, own: OwnClass) -> ast.ClassDef | None:
    """The file that ran may be a mirror's, or hold a notebook's code."""
    if Path(own.file).name not in (source.path.name, f"{source.path.name}.py"):
        return None
    classes = (node for node in source.tree.body if isinstance(node, ast.ClassDef))
    ran = ast.dump(syntax.tree_of(own.node))
    found = next((node for node in classes if ast.dump(node) == ran), None)
    if found is None and own.is_script and f"class {own.own.name}(" in source.text:
        raise UnfitError("it has lines that are not Python's, or that start a training", own.kind)
    return found


def _check_outside(
    source: Source, own: OwnClass, rewrite: Rewrite, old: ast.AST | None, is_runner: bool
) -> None:
    """A script holds on to its callbacks, and may make more runners than were seen to train."""
    inside = set(ast.walk(old)) if old else set()
    parents = syntax.parents_in(source.tree)
    for node in (one for one in ast.walk(source.tree) if one not in inside):
        if (
            isinstance(node, ast.Attribute)
            and node.attr in rewrite.private
            and ast.unparse(node.value) not in ("self", "super()")
        ):
            raise UnfitError(f"other code may use its `{node.attr}`", own.kind)
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if is_runner and name == own.own.name:
            keywords = (one.arg for one in getattr(parents[node], "keywords", ()))
            if "optimizer" not in keywords:
                raise UnfitError("the script also uses it without training it", own.kind)


def _import_items(line: str) -> list[ImportItem]:
    statement: Any = ast.parse(line).body[0]
    module = getattr(statement, "module", None)
    return [
        ImportItem(module, one.name) if module else ImportItem(one.name) for one in statement.names
    ]


def _check_imports(own: OwnClass, imports: list[str], defined: Any = ()) -> None:
    """No name that the new code needs may mean anything else in the user's file."""
    meanings: dict[str, set[str]] = defaultdict(set)
    for statement in own.file_tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            meanings[statement.name].add("")
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                meanings[node.id].add("")
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                path = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                meanings[alias.asname or alias.name].add(path)
    items = (item for line in imports for item in _import_items(line))
    needed = {
        item.obj_name or item.module_name: ".".join(filter(None, [item.module_name, item.obj_name]))
        for item in items
    }
    for name, path in (needed | dict.fromkeys(defined, " ")).items():
        if meanings[name] - {path}:
            raise UnfitError(f"its file has another use for the name `{name}`")
