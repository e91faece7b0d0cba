"""A legacy project, imported but not built: its runner, and each stage's merged sections."""

import copy
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.compat.reassembly import SECTIONS
from bridge.config.calling import ComponentError
from bridge.config.components import is_folder_set
from bridge.config.config import Config, KeyPath
from bridge.config.expdir import import_module
from bridge.config.merging import merge_dicts
from bridge.config.stages import split_stages
from bridge.errors import UnsupportedError
from bridge.generations.common.command import find_expdir
from bridge.generations.experiments.command import class_of, import_experiment_and_runner
from bridge.releases import Release
from bridge.releases.names import Origin
from bridge.releases.serving import resolve

LOG_KEYS = ("logdir", "baselogdir")
_REGISTRY_KINDS = (
    "callback",
    "criterion",
    "grad_clipper",
    "model",
    "module",
    "optimizer",
    "sampler",
    "scheduler",
    "transform",
)


@dataclass
class LegacyStage:
    name: str
    epochs: Any
    sections: dict[str, Any]
    """By the keys of `SECTIONS`, whatever the generation called them."""
    rest: dict[str, Any]
    """Its other keys, under their own names."""


@dataclass
class LegacyProject:
    release: Release
    config: Config
    trainer: dict[str, Any]
    """The Trainer's arguments from the flags and the `trainer:` block."""
    expdir: Path | None = None
    package: str | None = None
    runner: Any = None
    """The class, up to 21.x. In 22.x it is a node of the config like any other."""
    runner_params: dict[str, Any] = field(default_factory=dict)
    experiment: Any = None
    stages: list[LegacyStage] = field(default_factory=list)

    @property
    def generation(self) -> int:
        return self.release.generation

    @property
    def args(self) -> dict[str, Any]:
        return self.config.data["args"] if self.generation < 22 else {}

    @property
    def logdir(self) -> str | None:
        return next(
            (str(folder) for folder in map(self.args.get, LOG_KEYS) if is_folder_set(folder)), None
        )

    def registry(self, name_key: str) -> Any:
        """The one that looks up what `name_key` names; from 21.x on there is only one."""
        name = "REGISTRY" if self.generation > 20 else f"{name_key.upper()}S"
        return resolve(self.release, Origin("catalyst.registry", name))

    def registered_names(self) -> set[str]:
        """Those that the project itself has added."""
        kinds = _REGISTRY_KINDS + (("experiment", "runner") if self.generation == 20 else ())
        return {name for kind in kinds for name in self.registry(kind).added()}


def open_project(release: Release, config: Config, trainer: dict[str, Any]) -> LegacyProject:
    """The flags are in the config by now."""
    config.data.pop("trainer", None)
    for path, mapping in config.mappings():
        if "class_path" in mapping:
            problem = "a key named `class_path` would be taken for a component"
            raise config.error((*path, "class_path"), problem, fix="rename it")
    project = LegacyProject(release, config, trainer)
    if release.generation > 20 and os.getcwd() not in map(os.path.abspath, sys.path):
        sys.path.append(os.getcwd())
    if release.generation < 21 or project.args.get("expdir") is not None:
        project.expdir = find_expdir(config, project.args.get("expdir")).absolute()
        project.package = import_module(project.expdir).__name__
    {21: _read_stages, 22: _read_calls}.get(release.generation, _read_experiment)(project)
    if not project.stages:
        raise config.error(("stages",), "there is no stage to migrate")
    return project


def _read_experiment(project: LegacyProject) -> None:
    data = project.config.data
    project.runner_params = dict(data.get("runner_params") or {})
    if project.generation == 19:
        project.experiment, project.runner = import_experiment_and_runner(str(project.expdir))
        if not project.release.quirks.reads_runner_params:
            project.runner_params = {}
    else:
        package = import_module(str(project.expdir))
        named = dict(data.get("experiment_params") or {})
        project.experiment = class_of("Experiment", package, named, project.registry("experiment"))
        runners = project.registry("runner")
        project.runner = class_of("Runner", package, project.runner_params, runners)
    if not hasattr(project.experiment, "STAGE_KEYWORDS"):
        raise UnsupportedError(
            f"{project.experiment.__name__} is no ConfigExperiment, so its stages are not known",
            fix="go on with `bridge fit`",
        )
    settings = ["state_params", *(["stage_params"] if project.generation == 20 else [])]
    keywords = list(dict.fromkeys([*project.experiment.STAGE_KEYWORDS, *settings]))
    shared = merge_dicts(*(data["stages"].get(key) for key in settings), {})
    shared = {key: value for key, value in shared.items() if key not in project.args}  # `args` win
    for name, merged in split_stages(data["stages"], keywords).items():
        own = data["stages"][name]
        state = merge_dicts(shared, *(copy.deepcopy(own.get(key)) for key in settings))
        epochs = state.pop("num_epochs", project.args.get("num_epochs", 1))
        sections = {new: merged.pop(old, None) or {} for new, old in SECTIONS.items()}
        rest = {
            key: value for key, value in {**own, **merged}.items() if value and key not in settings
        }
        rest = {key: value for key, value in rest.items() if key not in SECTIONS.values()}
        project.stages.append(LegacyStage(name, epochs, sections, {"state_params": state, **rest}))


def _read_stages(project: LegacyProject) -> None:
    data = project.config.data
    project.runner_params = dict(data.get("runner") or {})
    if (name := project.runner_params.pop("_target_", None)) is None:
        fix = "add `runner: {_target_: SupervisedConfigRunner}`"
        raise ComponentError("the config names no runner", fix=fix, argument="runner")
    project.runner = project.registry("runner").get(name)
    for name, stage in data["stages"].items():
        if stage is not None:
            rest = copy.deepcopy(stage)
            sections = {key: rest.pop(key, None) or {} for key in SECTIONS}
            project.stages.append(LegacyStage(name, rest.pop("num_epochs", 1), sections, rest))


def _read_calls(project: LegacyProject) -> None:
    """A call's arguments stay together, since they are built in the order written."""
    for index, entry in enumerate(project.config.data["run"]):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("_call_"), str):
            raise project.config.error(("run", index), "this entry has no `_call_`")
        rest = dict(entry)
        counts = entry["_call_"] == "train" and isinstance(entry.get("num_epochs", 1), int)
        epochs = rest.pop("num_epochs", 1) if counts else None
        earlier = sum(stage.rest["_call_"] == entry["_call_"] for stage in project.stages)
        name = entry["_call_"] + (f"_{earlier + 1}" if earlier else "")
        project.stages.append(LegacyStage(name, epochs, {}, rest))


def texts_in(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Every string among the values, with its path."""
    if isinstance(node, str):
        yield path, node
    elif isinstance(node, Mapping | list | tuple):
        for key, item in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from texts_in(item, (*path, key))
