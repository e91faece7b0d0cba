"""`catalyst-dl run` of 21.x: flags and overrides into the config, then its runner."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.base.introspection import is_built_in
from bridge.config.config import Config, KeyPath
from bridge.config.expdir import import_module
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.targets import code_named_by
from bridge.config.sections import Section, require_mappings, stage_names
from bridge.errors import ConfigError, UsageError, suggest
from bridge.generations.common.command import (
    find_expdir,
    locating_errors,
    no_stages,
)
from bridge.generations.common.flags import configured_args, switch_defaults, warn_of_overruled
from bridge.generations.v21 import scripts
from bridge.generations.v21.preflight import inspect_sections
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.runners.config import ConfigRunner
from bridge.notices import notify
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed

_SECTIONS = ("loaders", "criterion", "optimizer", "scheduler", "callbacks")
_FOREIGN_FLAGS = {
    "num_epochs": "num_epochs",
    "batch_size": "loaders/batch_size",
    "num_workers": "loaders/num_workers",
}


def fit(
    config: Config, flags: argparse.Namespace, overrides: Sequence[str], trial: Any = None
) -> Any:
    args = settle(config, flags, overrides)
    set_global_seed(args["seed"])
    prepare_cudnn(args.get("deterministic"), args.get("benchmark"))
    REGISTRY._vars_dict.clear()
    with locating_errors(config) as progress:
        preflight(config)
        runner = scripts.get_config_runner(expdir := _expdir_of(config), config.data)
        progress.stage = lambda: ("stages", getattr(runner, "stage_key", None))
        if trial is not None:
            runner._trial = trial
        if is_built_in(runner):
            _warn_of_unread_keys(config.data["stages"])
        if (logdir := getattr(runner, "logdir", None)) is not None:
            scripts.dump_environment(logdir, config.data, config.paths)
            scripts.dump_code(logdir, expdir)
        runner.run()
    return runner


def preflight(config: Config) -> None:
    """Import the expdir and the runner, and raise the mistakes of a settled config together."""
    if os.getcwd() not in map(os.path.abspath, sys.path):
        sys.path.append(os.getcwd())
    section = Section.at(config, ("runner",))
    name = section.data.get("_target_")
    try:
        if (expdir := _expdir_of(config)) is not None:
            import_module(expdir)
        runner = scripts.runner_named(name)
    except ConfigError as error:
        inspection, runner = Inspection.without_code(config, error), ConfigRunner
    else:
        inspection = Inspection(config, code_named_by(config, [runner], *filter(None, [expdir])))
        inspection.check_call(runner, str(name), section, ["_target_"], ["config"])
    if isinstance(runner, type) and issubclass(runner, ConfigRunner):
        inspect_sections(inspection, runner)
    inspection.finish()


def _expdir_of(config: Config) -> Path | None:
    named = config.data["args"].get("expdir")
    return None if named is None else find_expdir(config, named)


def _own_flags(given: Mapping[str, Any]) -> dict[str, Any]:
    flags = dict(given)
    if "distributed" in flags:  # its name in 21.03
        flags["ddp"] = flags.pop("distributed")
    for name in filter(flags.__contains__, _FOREIGN_FLAGS):
        raise UsageError(
            f"Catalyst 21 has no --{name.replace('_', '-')}",
            fix=f"use --stages/STAGE/{_FOREIGN_FLAGS[name]}={flags[name]}:int",
        )
    return flags


def settle(
    config: Config, given_flags: argparse.Namespace, overrides: Sequence[str]
) -> dict[str, Any]:
    """Write the flags and overrides into the config, and return all of its `args`."""
    flags = _own_flags(vars(given_flags))
    _check_shape(config)
    configured = configured_args(config.data, overrides)
    asked = {**configured, "ddp": configured.get("ddp") or configured.get("distributed")}
    variables = {name: f"USE_{name.upper()}" for name in ("apex", "amp", "fp16", "ddp")}
    defaults = {"seed": 42, **switch_defaults(variables, asked, flags)}
    config.note_flags(flags)
    config.note_overrides(overrides)
    given = argparse.Namespace(configs=list(map(str, config.paths)), **defaults | flags)
    scripts.parse_config_args(config=config.data, args=given, unknown_args=overrides)
    _check_shape(config)
    warn_of_overruled(["seed"], configured, flags, config.data["args"])
    return config.data["args"]


def _check_shape(config: Config) -> None:
    stages = config.data.get("stages")
    if not isinstance(stages, Mapping) or not stages:
        raise no_stages(config, 21)
    paths: list[KeyPath] = [(key,) for key in ("args", "runner", "model", "engine", "loggers")]
    paths += [("stages", name) for name in stages]
    paths += [("stages", name, key) for name in stage_names(config) for key in _SECTIONS]
    require_mappings(config, paths)


def _warn_of_unread_keys(stages: Mapping[str, Any]) -> None:
    known = ("num_epochs", *_SECTIONS)
    for name, stage in stages.items():
        for key in (key for key in stage or () if key not in known):
            notify(f"Catalyst does not read `{key}` of stage `{name}`: {suggest(key, known)}")
