"""A config as a run reads it: its sections and components, stage by stage."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.checking.differences import Use
from bridge.checking.findings import Finding, Place
from bridge.compat.releases import Release
from bridge.config.config import Config, KeyPath, mappings_in
from bridge.config.merging import merge_dicts

SECTIONS = tuple(
    f"{it}_params"
    for it in (
        *("model", "data", "state", "stage", "transform"),
        *("criterion", "optimizer", "scheduler", "callbacks"),
    )
)
"""Those of configs up to 20.x."""

_SECTIONS_21 = ("num_epochs", "loaders", "criterion", "optimizer", "scheduler", "callbacks")
_BUILT_21 = ("runner", "model", "engine", "loggers", "trial", "stages")
_TOP_SECTIONS = ("args", "runner_params", "distributed_params")


class Outline:
    """`uses` holds the sections and components; one that is built has the `kind` that names it."""

    def __init__(self, config: Config, release: Release) -> None:
        self._config, self._generation = config, release.generation
        stages = _as_mapping(config.data.get("stages"))
        self._sections = _SECTIONS_21 if self._generation == 21 else SECTIONS
        self._stages = {
            name: stage
            for name, stage in stages.items()
            if isinstance(stage, Mapping) and (self._generation == 21 or name not in SECTIONS)
        }

    def uses(self) -> Iterator[Use]:
        for name in _TOP_SECTIONS:
            if section := _as_mapping(self._config.data.get(name)):
                yield self._use(name, section, [(name,)])
        yield from self._targets() if self._generation >= 21 else self._staged()
        for name in list(self._stages)[1:]:
            yield self._later_stage(name)

    def unread_keys(self) -> Iterator[Finding]:
        """Only near misses, since an experiment may have sections of its own."""
        paths: list[KeyPath] = [("stages", name) for name in self._stages]
        paths += [("stages", name, key) for name, it in self._stages.items() for key in it]
        for path in paths if self._generation < 22 else ():
            nearest = difflib.get_close_matches(str(path[-1]), self._sections, 1, 0.85)
            is_stage = len(path) == 2
            if nearest and path[-1] != nearest[0] and not (is_stage and self._generation == 21):
                effect = "runs as a stage" if is_stage else "is not read"
                cause = f"`{path[-1]}` is no section, and {effect}"
                fix = f"did you mean `{nearest[0]}`?"
                yield Finding(self._place([path]), "warning", "unread-key", cause, fix)

    def _targets(self) -> Iterator[Use]:
        for path, mapping in self._config.mappings():
            if not path or (self._generation == 21 and path[0] not in _BUILT_21):
                continue
            if path[:-1] == ("run",) and isinstance(mapping.get("_call_"), str):
                yield self._use(f".{mapping['_call_']}", mapping, [path], "_call_")
            if isinstance(mapping.get("_target_"), str):
                section = str(path[2] if path[0] == "stages" and path[2:] else path[0])
                yield self._use(mapping["_target_"], mapping, [path], "_target_", section)
                yield self._use(section, mapping, [path])

    def _staged(self) -> Iterator[Use]:
        model = _as_mapping(self._config.data.get("model_params"))
        yield from self._components("model", model, [("model_params",)])
        # An overlay may have shared sections and no stage.
        for stage in self._stages or [None]:
            for name in SECTIONS[1:]:
                if section := self._merged(stage, name):
                    paths: list[KeyPath] = [("stages", stage, name), ("stages", name)]
                    yield self._use(name, section, paths)
                    yield from self._components(name.removesuffix("_params"), section, paths)

    def _merged(self, stage: Any, name: str) -> Mapping[Any, Any]:
        own = _as_mapping(self._stages.get(stage, {}).get(name))
        return merge_dicts(_as_mapping(self._config.data["stages"].get(name)), own)

    def _components(
        self, kind: str, section: Mapping[Any, Any], paths: list[KeyPath]
    ) -> Iterator[Use]:
        """Only transforms nest; in other components, a deeper key is an argument's own."""
        key = kind.removesuffix("s")
        depth = int(kind == "callbacks" or bool(section.get("_key_value")))
        for below, mapping in (
            mappings_in(section, ()) if key not in ("data", "state", "stage") else ()
        ):
            is_named = kind == "transform" or len(below) == depth or below[1:] == ("_wrapper",)
            if is_named and isinstance(mapping.get(key), str):
                yield self._use(mapping[key], mapping, [(*it, *below) for it in paths], key, key)

    def _later_stage(self, name: Any) -> Use:
        """Its arguments are the callbacks' names, and the keys that any of them is given."""
        if self._generation == 21:
            callbacks = _as_mapping(self._stages[name].get("callbacks"))
        else:
            callbacks = self._merged(name, "callbacks_params")
        entries = [_as_mapping(it) for it in callbacks.values()]
        arguments = {str(key): value for it in entries for key, value in it.items() if value}
        arguments["callbacks"] = [str(it.get("callback")) for it in entries]
        return Use("later stage", arguments, self._place([("stages", name)]))

    def _use(
        self,
        name: str,
        mapping: Mapping[Any, Any],
        paths: list[KeyPath],
        key: str = "",
        kind: str = "",
    ) -> Use:
        places = {str(it): self._place([(*path, it) for path in paths]) for it in mapping}
        place = places.pop(key, None) or self._place(paths)
        return Use(name, mapping, place, places, kind)

    def _place(self, paths: list[KeyPath]) -> Place:
        """That of the first path which the file has: a stage's own value beats the shared one."""
        written = next((it for it in paths if _has(self._config.data, it)), paths[-1])
        return Place.parse(self._config.locate(written))


def is_overlay(config: Config) -> bool:
    """It has stages, but cannot run unless it is merged into another config."""
    return "stages" in config.data and not {"model_params", "runner"} & config.data.keys()


def _as_mapping(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def _has(data: Any, path: KeyPath) -> bool:
    try:
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        return False
    return True
