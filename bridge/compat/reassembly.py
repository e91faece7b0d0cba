"""Reassembles the stage files of a migrated project into the config that a release runs."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.config.calling import call
from bridge.config.class_paths import TARGET, from_class_paths
from bridge.config.targets import TreeBuilder, locate
from bridge.errors import ConfigError
from bridge.releases import Release
from bridge.releases.names import Origin
from bridge.releases.serving import resolve
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed

NAME_KEYS = {
    "network": "model",
    "criterion": "criterion",
    "optimizer": "optimizer",
    "scheduler": "scheduler",
    "callbacks": "callback",
}
"""In 19.x and 20.x, the key that names a section's component. Its registry is named after it."""

SECTIONS = {
    "criterion": "criterion_params",
    "optimizer": "optimizer_params",
    "scheduler": "scheduler_params",
    "loaders": "data_params",
    "callbacks": "callbacks_params",
}


@dataclass(frozen=True)
class StageFile:
    name: str
    epochs: int | None
    seed: int | None
    whole_run: Mapping[str, Any]
    """The settings for all stages, which only the first file has."""
    sections: Mapping[str, Any]


def run_stage_files(release: Release, files: list[StageFile], prepare: Callable[[], None]) -> None:
    """Run the stages. `prepare` imports the project, after seeding, as the release did."""
    first, *later = files
    for file in later:
        given = [key for key, value in file.whole_run.items() if value is not None]
        if given or file.seed not in (None, first.seed):
            problem = f"`{[*given, 'seed_everything'][0]}` of the stage `{file.name}` is not read"
            raise ConfigError(problem, fix="set it in the first stage's file, for all stages")
    config = OrderedDict(copy.deepcopy(first.whole_run["shared"] or {}))
    if release.generation < 22:
        args = config["args"] = {"seed": 42, **(config.get("args") or {})}
        args["seed"] = args["seed"] if first.seed is None else first.seed
        set_global_seed(args["seed"])
        prepare_cudnn(args.get("deterministic"), args.get("benchmark"))
    prepare()
    run = {21: _run_config_runner, 22: _run_calls}.get(release.generation, _run_experiment)
    run(release, config, files)


def _run_experiment(release: Release, config: dict[str, Any], files: list[StageFile]) -> None:
    def restored(section: str, node: Any) -> Any:
        if (key := NAME_KEYS.get(section)) is None:
            return node or {}
        registry = _registry(release, f"{key.upper()}S")

        def register(path: str) -> str:
            if path not in registry:
                registry.add(locate(path), name=path)
            return path

        return from_class_paths(node or {}, key, register)

    whole_run, stages = files[0].whole_run, OrderedDict()
    for file in files:
        stage = stages[file.name] = copy.deepcopy(file.sections["settings"] or {})
        stage |= {old: restored(new, file.sections[new]) for new, old in SECTIONS.items()}
        stage["state_params"] = {**stage.get("state_params", {}), **_epochs_of(file)}
    # Experiments that read their config look for shared settings above the stages.
    shared = {
        stage: _common([section[stage] for section in stages.values()])
        for stage in SECTIONS.values()
    }
    shared["state_params"] = _common([stage["state_params"] for stage in stages.values()])
    config |= {"model_params": restored("network", whole_run["network"]), "stages": shared | stages}
    experiment = locate(whole_run["experiment"]["class_path"])(config)
    check = {"check": bool(config["args"].get("check"))} if release.generation == 19 else {}
    _build_runner(whole_run["runner"]).run_experiment(experiment, **check)


def _run_config_runner(_: Release, config: dict[str, Any], files: list[StageFile]) -> None:
    whole_run = files[0].whole_run
    config["stages"] = {file.name: _arguments_of(file) | _epochs_of(file) for file in files}
    if whole_run["network"] is not None:
        config["model"] = whole_run["network"]
    config = from_class_paths(config, TARGET)
    runner = whole_run["runner"]
    config["runner"] = from_class_paths(runner.get("init_args") or {}, TARGET)
    _build_runner({**runner, "init_args": {**config["runner"], "config": config}}).run()


def _run_calls(release: Release, config: dict[str, Any], files: list[StageFile]) -> None:
    # If `shared` has these keys, their position there gives the order of building.
    config["runner"] = files[0].whole_run["runner"]
    config["run"] = [
        _arguments_of(file)
        | (_epochs_of(file) if file.sections["settings"]["_call_"] == "train" else {})
        for file in files
    ]
    registry = _registry(release, "REGISTRY")
    built = TreeBuilder(registry, variables={}).build(from_class_paths(config, TARGET))
    for arguments in built["run"]:
        name = arguments.pop("_call_")
        call(getattr(built["runner"], name), name, (), arguments)


def _registry(release: Release, name: str) -> Any:
    return resolve(release, Origin("catalyst", name))


def _arguments_of(file: StageFile) -> dict[str, Any]:
    given = {
        key: value
        for key, value in file.sections.items()
        if key != "settings" and value is not None
    }
    return {**(file.sections["settings"] or {}), **given}


def _epochs_of(file: StageFile) -> dict[str, int]:
    return {} if file.epochs in (None, -1) else {"num_epochs": file.epochs or 0}


def _build_runner(node: Mapping[str, Any]) -> Any:
    return call(locate(node["class_path"]), node["class_path"], (), node.get("init_args") or {})


def _common(sections: list[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Return the leading entries that all sections share. Order matters for callbacks."""
    common = {}
    for entries in zip(*(section.items() for section in sections), strict=False):
        if any(entry != entries[0] for entry in entries):
            break
        common[entries[0][0]] = copy.deepcopy(entries[0][1])
    return common
