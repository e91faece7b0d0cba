"""A config as a run reads it: its sections and components, stage by stage."""

import difflib
from collections.abc import Iterator
from typing import Any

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


class Outline:
    """`uses` holds the sections and components; one that is built has the `kind` that names it."""

    def __init__(self, config: Config, release: Release) -> None:
        self._config, self._generation = config, release.generation
        self._sections = _SECTIONS_21 if self._generation == 21 else STAGED_SECTIONS
        names = stage_names(config, () if self._generation == 21 else STAGED_SECTIONS)
        self._stages = {name: config.data["stages"][name] for name in names}

    def uses(self) -> Iterator[Use]:
        for name in _TOP_SECTIONS:
            if (section := Section.at(self._config, (name,))).data:
                yield _use(name, section)
        yield from self._targets() if self._generation >= 21 else self._staged()
        for name in list(self._stages)[1:]:
            yield self._later_stage(name)

    def wrong_settings(self) -> Iterator[WrongSetting]:
        return wrong_settings(self._config, self._generation)

    def unread_keys(self) -> Iterator[Finding]:
        """Only near misses, since an experiment may have sections of its own."""
        paths: list[KeyPath] = [("stages", name) for name in self._stages]
        paths += [("stages", name, key) for name, stage in self._stages.items() for key in stage]
        for path in paths if self._generation < 22 else ():
            nearest = difflib.get_close_matches(str(path[-1]), self._sections, 1, 0.85)
            is_stage = len(path) == 2
            if nearest and path[-1] != nearest[0] and not (is_stage and self._generation == 21):
                effect = "runs as a stage" if is_stage else "is not read"
                cause = f"`{path[-1]}` is no section, and {effect}"
                fix = f"did you mean `{nearest[0]}`?"
                yield Finding(self._place(path), "warning", "unread-key", cause, fix)

    def _targets(self) -> Iterator[Use]:
        for section in Section.at(self._config, ()).descendants():
            path, mapping = section.paths[0], section.data
            if not path or (self._generation == 21 and path[0] not in _BUILT_21):
                continue
            if path[:-1] == ("run",) and isinstance(mapping.get("_call_"), str):
                yield _use(f".{mapping['_call_']}", section, "_call_")
            if isinstance(mapping.get("_target_"), str):
                kind = str(path[2] if path[0] == "stages" and path[2:] else path[0])
                yield _use(mapping["_target_"], section, "_target_", kind)
                yield _use(kind, section)

    def _staged(self) -> Iterator[Use]:
        yield from _components("model", Section.at(self._config, ("model_params",)))
        # An overlay may have shared sections and no stage.
        for stage in self._stages or [None]:
            for name in STAGED_SECTIONS[1:]:
                if (section := stage_section(self._config, stage, name)).data:
                    yield _use(name, section)
                    yield from _components(name.removesuffix("_params"), section)

    def _later_stage(self, name: Any) -> Use:
        """Its arguments are the callbacks' names, and the keys that any of them is given."""
        if self._generation == 21:
            callbacks = Section.at(self._config, ("stages", name, "callbacks"))
        else:
            callbacks = stage_section(self._config, name, "callbacks_params")
        entries = [as_mapping(entry) for entry in callbacks.data.values()]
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
        if is_named and isinstance(inner.data.get(key), str):
            yield _use(inner.data[key], inner, key, key)


def _use(name: str, section: Section, key: str = "", kind: str = "") -> Use:
    places = {str(key): Place.parse(section.where(key)) for key in section.data}
    place = places.pop(key, None) or Place.parse(section.where())
    return Use(name, section.data, place, places, kind)


def is_overlay(config: Config) -> bool:
    """It has stages, but cannot run unless it is merged into another config."""
    return "stages" in config.data and not {"model_params", "runner"} & config.data.keys()
