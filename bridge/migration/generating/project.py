"""The generated package: a module for each stage, and the shared parts that they use."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.migration.draft import NotPlainError
from bridge.migration.generating import decisions
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.constructor import adapter_names
from bridge.migration.generating.handover import Handover
from bridge.migration.generating.module import write_module
from bridge.migration.generating.own_code import obstacles_in
from bridge.migration.generating.shared import SHARED, homes
from bridge.migration.generating.writer import Parts, Writer, indented
from bridge.migration.observing.recipe import Recipe
from bridge.migration.rendering import template, with_definitions, without_unused_imports
from bridge.releases import Release
from bridge.releases.names import Origin, table_of
from bridge.releases.serving import resolve

_IMPORTS = """\
import math
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import nn
from torch.utils.data import DataLoader
from torchmetrics.functional.classification import multiclass_accuracy
"""
Methods = dict[str, list[str]]


@dataclass
class GeneratedStage:
    writer: Writer
    """It has the module's `arguments`, and its `form`."""
    trainer: dict[str, Any]
    methods: Methods
    class_name: str = ""


class Generator:
    """`add` each stage, name the classes with `module_source`, and then take the `files`."""

    def __init__(
        self, package: str, release: Release, first: Recipe, for_script: bool = False
    ) -> None:
        self.package, self.stages = package, list[GeneratedStage]()
        self.adapter = Adapter(first, _enums_of(release), for_script)

    @property
    def provided(self) -> dict[str, str]:
        """For `copy_code`."""
        names = self.adapter.provided.items()
        return {name: f"{self.package}.adapter.{own}" for name, own in names}

    def add(
        self,
        recipe: Recipe,
        handover: Handover,
        parts: Parts | None = None,
        arguments_of: Callable[[Any], Mapping[str, Any]] = vars,
    ) -> GeneratedStage:
        """Raises `NotPlainError` for a stage that it cannot write to train the same."""
        NotPlainError.raise_for(list(obstacles_in(recipe, self.adapter)))
        writer = Writer(recipe, handover, parts or Parts(), self.package)
        _check_models(writer)
        methods = write_module(writer, self.adapter)
        stage = GeneratedStage(writer, decisions.trainer_arguments(writer, arguments_of), methods)
        self.stages.append(stage)
        return stage

    def module_source(self, stem: str = "Model") -> str:
        """Stages that differ get classes of their own, under one that has what they share."""
        variants = [(_base_of(stage), stage.methods) for stage in self.stages]
        titles = [_title_of(stage.writer) for stage in self.stages]
        source, names = classes_for(variants, titles, stem)
        for stage, name in zip(self.stages, names, strict=True):
            stage.class_name = name
        imports = {line for stage in self.stages for line in stage.writer.imports}
        return self.with_imports('"""The LightningModule."""', source, imports)

    def with_imports(self, docstring: str, source: str, more: Iterable[str] = ()) -> str:
        own = homes() | dict.fromkeys(
            ("State", "SupervisedRunner", "ConfigExperiment", "old_settings"), "adapter"
        )
        lines = [f"from {self.package}.{stem} import {name}" for name, stem in own.items()]
        lines += [f"from {self.package} import quirks", *sorted(more)]
        return without_unused_imports("\n".join([docstring, "", _IMPORTS, *lines, "", "", source]))

    def files(self, users: Iterable[str]) -> dict[str, str]:
        """The shared parts, cut down to what these sources and YAML files use."""
        texts, files = list(users), {f"{self.package}/__init__.py": ""}
        if classes := self._named_in(texts, "adapter"):
            code = "\n".join(
                text
                for text in texts
                if "self.run" in text or "self.experiment" in text or ".experiment." in text
            )
            code = code.replace("lightning_module.", "self.")
            names = {
                name for stage in self.stages for name in adapter_names(stage.writer.recipe, code)
            }
            members = self.adapter.enum_members_in("\n".join(texts))
            texts.append(self.adapter.source(classes, {*names, *members}))
            files[f"{self.package}/adapter.py"] = texts[-1]
        for stem in SHARED.split():
            if source := with_definitions(template(f"{stem}.py"), self._named_in(texts, stem)):
                texts.append(source)
                files[f"{self.package}/{stem}.py"] = source
        return files

    def _named_in(self, texts: list[str], stem: str) -> set[str]:
        home, text = rf"(?:\b{re.escape(self.package)})?\.{stem}", "\n".join(texts)
        imported = re.findall(rf"from {home} import (\([^)]*\)|.*)", text)
        aliases = re.findall(rf"\b{stem} as (\w+)", text)
        is_imported = re.search(
            rf"from ({re.escape(self.package)}|\.) import [^\n]*\b{stem}\b", text
        )
        holders = [rf"{re.escape(self.package)}\.{stem}", *aliases, *[stem] * bool(is_imported)]
        attributes = re.findall(rf"\b(?:{'|'.join(holders)})\.(\w+)", text)
        return {*re.findall(r"\w+", " ".join(imported)), *attributes}


def _check_models(writer: Writer) -> None:
    model = writer.recipe.model
    if isinstance(model, dict) and writer.as_module("", model) == "":
        raise NotPlainError(
            f"the models `{list(model)}`, which a `ModuleDict` cannot hold",
            advice="Give each a key without a dot that names no method of a module.",
        )


def classes_for(
    variants: list[tuple[str, Methods]], titles: list[str], stem: str
) -> tuple[str, list[str]]:
    """The source of the classes with these bases and methods, and the name of each one's."""
    distinct = [one for index, one in enumerate(variants) if one not in variants[:index]]
    if len(distinct) == 1:
        return _class(stem, *distinct[0]), [stem] * len(variants)
    base, first = distinct[0]
    common = {
        signature: lines
        for signature, lines in first.items()
        if all(other == base and methods.get(signature) == lines for other, methods in distinct)
        and not signature.startswith("__init__")
    }
    sources, names = [_class(stem, base, common)] if common else [], [stem]
    for own_base, methods in distinct:
        words = re.findall("[A-Za-z][A-Za-z0-9]*", titles[variants.index((own_base, methods))])
        name = "".join(word.capitalize() for word in words) + stem
        names.append(name if name not in names else f"{name}{len(names)}")
        own = {signature: lines for signature, lines in methods.items() if signature not in common}
        sources.append(_class(names[-1], stem if common else own_base, own))
    return "\n\n".join(sources), [names[distinct.index(variant) + 1] for variant in variants]


def _class(name: str, base: str, methods: Methods) -> str:
    bodies = (
        "\n".join(indented([f"def {signature}:", *indented(lines)]))
        for signature, lines in methods.items()
    )
    return f"class {name}({base}):\n" + ("\n\n".join(bodies) or "    pass") + "\n"


def _title_of(writer: Writer) -> str:
    """21.x called the stage of `evaluate_loader` `train` too."""
    name = writer.recipe.plan.name
    is_misnamed = writer.handover.is_script and name == "train" and not writer.recipe.trains
    return "evaluation" if is_misnamed else name


def _base_of(stage: GeneratedStage) -> str:
    return "EventModule" if stage.writer.form.has_events else "LightningModule"


def _enums_of(release: Release) -> list[Any]:
    table = table_of(release.generation)
    origins: dict[str, Origin] = {}
    for module in sorted(table.modules):
        origins |= {
            name: origin
            for name, origin in table.names(module).items()
            if re.fullmatch("Callback(Order|Node|Scope)", name)
        }
    return [resolve(release, origins[name]) for name in sorted(origins)]
