"""A config as a run reads it: its sections and components, stage by stage."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bridge.checking.dialects import Dialect
from bridge.checking.differences import Use
from bridge.checking.findings import Finding, Place
from bridge.config.config import Config, KeyPath
from bridge.config.sections import (
    STAGED_SECTIONS,
    Section,
    as_mapping,
    stage_names,
    stage_section,
)
from bridge.config.settings import WrongSetting, wrong_settings
from bridge.releases import Release

_SECTIONS_21 = ("num_epochs", "loaders", "criterion", "optimizer", "scheduler", "callbacks")
_BUILT_21 = ("runner", "model", "engine", "loggers", "trial", "stages")
_TOP_SECTIONS = ("args", "runner_params", "distributed_params")
_BUILT_BY_HYDRA_20 = ("experiment", "runner", "models", "stages")
# What Catalyst passes to a component of each kind, up to 21.x.
_SUPPLIED = {
    "optimizer": ("params",),
    "scheduler": ("optimizer",),
    "runner": ("config", "cfg"),
    "experiment": ("cfg",),
    "callback": ("base_callback",),
    "dataset": ("transform",),
}
_SPREADING = {"args", "kwargs", "_args_", "_partial_", "meta_factory", "_meta_factory_"}


class Outline:
    """`uses` holds the sections and components; one that is built has the `kind` that names it."""

    def __init__(self, config: Config, release: Release) -> None:
        self.dialect = Dialect(config, release)
        self._config, self._generation = self.dialect.config, release.generation
        self.has_targets = self._generation >= 21 or self.dialect.is_hydra
        self._sections = _SECTIONS_21 if self._generation == 21 else STAGED_SECTIONS
        names = stage_names(self._config, () if self._generation == 21 else STAGED_SECTIONS)
        self._stages = {name: self._config.data["stages"][name] for name in names}

    def uses(self) -> Iterator[Use]:
        # Hydra has no flags whose defaults could beat `args`, nor has the `tune` of 21.x a seed.
        has_flags = not (self.dialect.is_hydra or (self.dialect.suggestions and self.has_targets))
        for name in _TOP_SECTIONS if has_flags else ():
            if (section := Section.at(self._config, (name,))).data:
                yield _use(name, section)
        yield from self._targets() if self.has_targets else self._staged()
        for name in list(self._stages)[1:] if not self._is_hydra_20 else ():
            yield self._later_stage(name)

    @property
    def _is_hydra_20(self) -> bool:
        return self.dialect.is_hydra and self._generation == 20

    def study_parts(self) -> Iterator[Use]:
        """The sampler and the pruner of `tune`, by their import paths."""
        for kind in ("sampler", "pruner") if self.dialect.suggestions else ():
            paths = [
                ("study", kind),
                ("study_params", f"{kind}_params"),
                (f"optuna_{kind}_params",),
            ]
            section, key = (
                Section.at(self._config, *paths),
                "_target_" if self.has_targets else kind,
            )
            if isinstance(name := section.data.get(key), str):
                path = f"optuna.{kind}s.{name.rpartition('.')[2]}"
                yield replace(_use(path, section, key, kind), supplied=())

    def gaps(self) -> Iterator[tuple[str, Finding]]:
        """What a run needs and the config lacks, each with the kind of part that it is."""
        if self._generation == 22 or self._is_hydra_20:
            return
        if not self._stages:
            cause, fix = "there is no stage to run", "add one: `train: {}`"
            yield (
                "stage",
                Finding(self._place(("stages",)), "error", "missing-argument", cause, fix),
            )
        needed = [
            ("callback", entry)
            for name in self._stages
            for entry in self._callbacks(name).children()
        ]
        if not self.has_targets:
            needed += [
                ("model", one) for one in Section.at(self._config, ("model_params",)).members()
            ]
        for kind, section in needed:
            key = "_target_" if self.has_targets else kind
            if not (section.data.get(key) or "_var_" in section.data):
                cause = f"`{section.paths[0][-1]}` has no `{key}` to name what it builds"
                place, fix = (
                    Place.parse(section.where()),
                    f"write `{key}: NAME`, or name all configs of the run",
                )
                yield kind, Finding(place, "error", "missing-argument", cause, fix)

    def data_arguments(self) -> Iterator[Use]:
        """Each stage's `data_params`, most of which go to `get_datasets`."""
        for stage in self._stages if not self.has_targets else ():
            yield _use("get_datasets", stage_section(self._config, stage, "data_params"))

    def wrong_settings(self) -> Iterator[WrongSetting]:
        return wrong_settings(self._config, self._generation)

    def unread_keys(self) -> Iterator[Finding]:
        """Only near misses, since an experiment may have sections of its own."""
        paths: list[KeyPath] = [("stages", name) for name in self._stages]
        paths += [("stages", name, key) for name, stage in self._stages.items() for key in stage]
        for path in paths if self._generation < 22 and not self._is_hydra_20 else ():
            nearest = difflib.get_close_matches(str(path[-1]), self._sections, 1, 0.85)
            is_stage = len(path) == 2
            if nearest and path[-1] != nearest[0] and not (is_stage and self._generation == 21):
                effect = "runs as a stage" if is_stage else "is not read"
                cause = f"`{path[-1]}` is no section, and {effect}"
                fix = f"did you mean `{nearest[0]}`?"
                yield Finding(self._place(path), "warning", "unread-key", cause, fix)

    def _targets(self) -> Iterator[Use]:
        built = {20: _BUILT_BY_HYDRA_20, 21: _BUILT_21}.get(self._generation)
        for section in Section.at(self._config, ()).descendants():
            path, mapping = section.paths[0], section.data
            if not path or (built and path[0] not in built):
                continue
            if path[:-1] == ("run",) and isinstance(mapping.get("_call_"), str):
                yield _use(f".{mapping['_call_']}", section, "_call_")
            if isinstance(mapping.get("_target_"), str):
                kind = str(path[2] if path[0] == "stages" and path[2:] else path[0])
                yield self._target(section, kind)
                yield _use(kind, section)

    def _target(self, section: Section, kind: str) -> Use:
        name, mode = section.data["_target_"], section.data.get("_mode_", "auto")
        use = _use(name, section, "_target_", kind)
        if self._is_hydra_20 and kind == "optimizers":
            use = replace(use, places={k: v for k, v in use.places.items() if k != "models"})
        is_class = name.rpartition(".")[2][:1].isupper()
        is_called = mode == "call" or (mode == "auto" and (is_class or self.dialect.is_hydra))
        if not is_called or _SPREADING & section.data.keys():
            return use
        if self._generation == 22:
            return replace(use, supplied=())
        is_dataset = self.dialect.is_hydra and "datasets" in section.paths[0]
        return replace(use, supplied=_supplied("dataset" if is_dataset else kind, section))

    def _staged(self) -> Iterator[Use]:
        yield from _components("model", Section.at(self._config, ("model_params",)))
        # An overlay may have shared sections and no stage.
        for stage in self._stages or [None]:
            for name in STAGED_SECTIONS[1:]:
                if (section := stage_section(self._config, stage, name)).data:
                    yield _use(name, section)
                    yield from _components(name.removesuffix("_params"), section)

    def _callbacks(self, stage: Any) -> Section:
        if self._generation == 21:
            return Section.at(self._config, ("stages", stage, "callbacks"))
        return stage_section(self._config, stage, "callbacks_params")

    def _later_stage(self, name: Any) -> Use:
        """Its arguments are the callbacks' names, and the keys that any of them is given."""
        entries = [as_mapping(entry) for entry in self._callbacks(name).data.values()]
        arguments = {str(key): value for entry in entries for key, value in entry.items() if value}
        arguments["callbacks"] = [str(entry.get("callback")) for entry in entries]
        return Use("later stage", arguments, self._place(("stages", name)))

    def _place(self, path: KeyPath) -> Place:
        return Place.parse(self._config.locate(path))


def _components(kind: str, section: Section) -> Iterator[Use]:
    """Only transforms nest; in other components, a deeper key is an argument's own."""
    key = kind.removesuffix("s")
    depth = int(kind == "callbacks" or bool(section.data.get("_key_value")))
    for inner in section.descendants() if key not in ("data", "state", "stage") else ():
        below = inner.paths[0][len(section.paths[0]) :]
        is_named = kind == "transform" or len(below) == depth or below[1:] == ("_wrapper",)
        is_named |= below[-1:] == ("base_optimizer_params",)
        if is_named and isinstance(inner.data.get(key), str):
            supplied = None if _SPREADING & inner.data.keys() else _supplied(key, inner)
            yield replace(_use(inner.data[key], inner, key, key), supplied=supplied)


def _supplied(kind: str, section: Section) -> tuple[str, ...]:
    scaled = ("lr",) if section.data.get("lr_linear_scaling") else ()
    return (*_SUPPLIED.get(kind.removesuffix("s"), ()), *scaled)


def _use(name: str, section: Section, key: str = "", kind: str = "") -> Use:
    places = {str(key): Place.parse(section.where(key)) for key in section.data}
    place = places.pop(key, None) or Place.parse(section.where())
    return Use(name, section.data, place, places, kind)


def is_overlay(config: Config) -> bool:
    """It has stages, but cannot run unless it is merged into another config."""
    return "stages" in config.data and not {"model_params", "runner"} & config.data.keys()


def cannot_run_alone(config: Config) -> bool:
    """It names no model or no stage, unlike an alternative to another config."""
    model = Section.at(config, ("model_params",)).data
    has_no_stage = "stages" in config.data and not stage_names(config, STAGED_SECTIONS)
    is_nameless = bool(model) and not {"model", "_key_value"} & model.keys()
    return is_overlay(config) or has_no_stage or is_nameless
