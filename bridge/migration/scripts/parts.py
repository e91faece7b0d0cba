"""The model, criterion, optimizer, scheduler and loaders, which the script makes itself."""

from collections.abc import Mapping
from typing import Any

import libcst as cst

from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Parts, Writer
from bridge.migration.generating.form import periods_of
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.scripts.files import File
from bridge.migration.scripts.layout import constant, operand
from bridge.migration.scripts.outputs import code
from bridge.migration.scripts.settings import Settings, written_items
from bridge.migration.scripts.sites import Given, Site
from bridge.migration.templates.guards import kind_of

PARTS = ("model", "criterion", "optimizer", "scheduler", "loaders")


class ScriptParts(Parts):
    def __init__(self, site: Site, recipe: Recipe, settings: Settings) -> None:
        self._site, self._recipe, self._settings = site, recipe, settings
        self.texts: dict[str, str] = {}
        self.criterion_may_vary = False
        self.may_decay = any(
            "weight_decay" in one.text for one in site.file.project.sources.values()
        )

    def add(self, given: Given) -> None:
        """The generated code suits any part of the same kind, which the new script checks."""
        name, real = given.name, getattr(self._recipe, given.name)
        if given.value is None:
            return self._settings.fix(given)
        pairs = by_key(given.value).values(), by_key(real).values()
        if list(map(id, pairs[0])) != list(map(id, pairs[1])):
            advice = "Build it before the call, hand the object over, and migrate again."
            raise NotPlainError(
                f"`{name}`, from which Catalyst builds the real thing", advice=advice
            )
        self.texts[name] = text = self._site.text(given)
        is_lone_module = name in ("model", "criterion") and not isinstance(real, Mapping)
        is_evident = _is_evident(self._site.file, given.node, given.value)
        self.criterion_may_vary |= name == "criterion" and not is_evident
        if not (is_lone_module or is_evident):
            self.may_decay |= name == "optimizer"
            kind = constant(kind_of(given.value))
            self._settings.conditions.append(
                f"{self._settings.helper('guards.kind_of')}({text}) == {kind}"
            )
        return None

    def take(self, writer: Writer, name: str, value: Any) -> str:
        return super().take(writer, name, code(self.texts[name]) if name in self.texts else value)

    def data(self, writer: Writer, lone_loader: str | None) -> list[str]:
        """The arguments of `fit` or `validate` after the module."""
        recipe, loaders = self._recipe, self.texts.get("loaders", f'{{"valid": {lone_loader}}}')
        if writer.form.has_events:
            periods = [constant(periods_of(recipe))] * bool(periods_of(recipe))
            given = ", ".join([loaders, *periods])
            return [f"datamodule={self._settings.helper('loaders.NamedLoaders')}({given})"]
        items = {
            name: lone_loader or f"{operand(loaders)}[{constant(name)}]" for name in recipe.loaders
        }
        trained = [items.pop(name) for name, trains in recipe.plan.loaders.items() if trains]
        several = ", ".join(f"{constant(name)}: {item}" for name, item in items.items())
        return [*trained, *([f"{{{several}}}"] if len(items) > 1 else items.values())]


def _is_evident(file: File, node: Any, value: Any) -> bool:
    """Whether the text alone shows the kind."""
    if not isinstance(value, Mapping):
        made = file.construction(node, value)
        return made is not None and not any(
            one.star or (one.keyword.value.endswith("sampler") if one.keyword else index > 2)
            for index, one in enumerate(made.args)
        )
    items = written_items(file, file.only_value(node))
    uses = file.references(node) if isinstance(node, cst.Name) else []
    return (
        items is not None
        and list(items) == list(value)
        and all(_is_evident(file, items[key], value[key]) for key in value)
        and all(_only_reads(file, use) for use in uses)
    )


def _only_reads(file: File, name: cst.Name) -> bool:
    parent = file.source.parents[name]
    if isinstance(parent, cst.Subscript):
        return not isinstance(file.source.parents[parent], cst.AssignTarget | cst.Del)
    call = file.source.parents[parent]
    return isinstance(parent, cst.Arg) and getattr(call.func, "attr", call.func).value == "train"
