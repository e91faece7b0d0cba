"""The steps of `catalyst-dl run` that users' own launchers call too."""

import argparse
import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.config import records
from bridge.config.calling import ComponentError, call
from bridge.config.config import Config
from bridge.config.expdir import import_module
from bridge.generations.common.command import write_arguments
from bridge.generations.v21.registry import REGISTRY
from bridge.notices import notify
from bridge.runtime.continuing.run import finds_checkpoint

_StrPath = str | os.PathLike[str]


def resume_source(args: Mapping[str, Any]) -> Any:
    """`resume`, or else the logdir's file that `autoresume` names, once there is one."""
    if args.get("resume") is not None or args.get("autoresume") is None:
        return args.get("resume")
    if args.get("logdir") is None:
        notify("`autoresume` needs a `logdir`, so the run starts afresh")
        return None
    path = Path(args["logdir"], "checkpoints", f"{args['autoresume']}_full.pth")
    return str(path) if finds_checkpoint(args["logdir"], path) else None


def parse_config_args(
    *, config: Any, args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[Any, argparse.Namespace]:
    """Apply overrides, then write every argument that is set into the config's `args`."""
    if (source := resume_source(write_arguments(config, args, unknown_args))) is not None:
        config["args"]["resume"] = source
    return config, args


def parse_args_uargs(
    args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[argparse.Namespace, Any]:
    """The arguments completed from the files in `args.configs`, and their merged config."""
    data, settled = Config(args.configs).data, copy.deepcopy(args)
    parse_config_args(config=data, args=settled, unknown_args=unknown_args)
    vars(settled).update(data["args"])
    return settled, data


def get_config_runner(expdir: _StrPath | None, config: Any) -> Any:
    """Import the expdir, then hand the runner that the config names the whole config."""
    if expdir is not None:
        import_module(expdir)
    own = copy.deepcopy(config)
    params = own.get("runner") or {}
    name = params.pop("_target_", None)
    return call(runner_named(name), str(name), (), {**params, "config": own})


def runner_named(name: Any) -> Any:
    if name is None:
        fix = "add `runner: {_target_: SupervisedConfigRunner}`"
        raise ComponentError("the config names no runner", fix=fix, argument="runner")
    return REGISTRY.get(name)


def dump_environment(
    logdir: _StrPath, config: Any = None, configs_path: Iterable[_StrPath] | None = None
) -> None:
    """Write the config, the files it came from and the environment to `configs/`."""
    records.dump_environment(config or {}, logdir, configs_path)


def dump_code(logdir: _StrPath, expdir: _StrPath | None = None) -> None:
    """Copy the source files of an experiment folder to `code/`."""
    if expdir is not None:
        records.dump_code(expdir, logdir)
