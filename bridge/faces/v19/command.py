"""`catalyst-dl run` of 19.x: flags and overrides into the config, then the experiment."""

import argparse
import contextlib
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.config.calling import ComponentError, call
from bridge.config.config import Config
from bridge.config.expdir import import_module
from bridge.config.overrides import parse_override, set_path
from bridge.config.records import dump_code, dump_environment
from bridge.config.stages import warn_of_unread_keys
from bridge.errors import ConfigError
from bridge.faces.v19 import flags as flag_rules
from bridge.faces.v19.config_experiment import ConfigExperiment
from bridge.faces.v19.release import quirks, served
from bridge.notices import notify
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed


def settle(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    """Write the flags and overrides into the config, and return all of its `args`."""
    configured = dict(config.data.get("args") or {})
    flag_rules.refuse_foreign(vars(flags))
    settings = dict(quirks().flag_defaults) | vars(flags)
    given = argparse.Namespace(configs=list(map(str, config.paths)), **settings)
    _, args = _settle(config, given, overrides)
    _check_shape(config)
    flag_rules.warn_of_idle(configured | overridden_args(overrides), vars(flags), args)
    flag_rules.pass_on_devices(config.data, args)
    return args


def fit(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    args = settle(config, flags, overrides)
    set_global_seed(args.seed)
    prepare_cudnn(getattr(args, "deterministic", None), getattr(args, "benchmark", None))
    with locating_errors(config):
        expdir = find_expdir(config, getattr(args, "expdir", None))
        experiment_class, runner_class = import_experiment_and_runner(expdir)
        experiment, runner = experiment_class(config.data), _build_runner(runner_class, config.data)
        if type(experiment).__init__ is ConfigExperiment.__init__:
            warn_of_unread_keys(config.data["stages"], experiment.STAGE_KEYWORDS)
        if not experiment.stages:
            raise config.error(("stages",), "there is no stage to run", fix="add one: `train: {}`")
        if getattr(args, "resume", None) is not None:
            flag_rules.explain_resume(len(experiment.stages))
        if experiment.logdir is not None:
            dump_environment(config.data, experiment.logdir, config.paths)
            dump_code(expdir, experiment.logdir)
        runner.run_experiment(experiment, check=getattr(args, "check", None) or False)
    if isinstance(getattr(runner.state, "exception", None), KeyboardInterrupt):
        raise runner.state.exception  # `--verbose` forgives it, but the run is not done
    return runner


def _build_runner(runner_class: Any, config: Mapping[str, Any]) -> Any:
    params = config.get("runner_params") or {}
    if params and not quirks().reads_runner_params:
        notify("this Catalyst does not read `runner_params`; they came in 19.12")
        params = {}
    return call(runner_class, "Runner", (), params)


def import_experiment_and_runner(expdir: str | os.PathLike[str]) -> tuple[Any, Any]:
    """The `Experiment` and `Runner` that an experiment folder exports."""
    package = import_module(expdir)
    if missing := [name for name in ("Experiment", "Runner") if not hasattr(package, name)]:
        raise ConfigError(
            f"the expdir exports no {' and no '.join(missing)}",
            where=package.__file__,
            fix="import it there, such as `from catalyst.dl import SupervisedRunner as Runner`",
        )
    return package.Experiment, package.Runner


def parse_config_args(
    *, config: Any, args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[Any, argparse.Namespace]:
    """Apply overrides, then write every argument that is set into the config's `args`."""
    for override in map(parse_override, unknown_args):
        if override.is_path:
            set_path(config, override)
        else:
            setattr(args, override.path[0], override.value)
    unset = [(name, "") for name in ("logdir", "baselogdir")]
    written = {
        name: it for name, it in vars(args).items() if it is not None and (name, it) not in unset
    }
    config["args"] = {**(config.get("args") or {}), **written}
    flag_rules.apply_autoresume(config["args"])
    return config, args


def parse_args_uargs(
    args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[argparse.Namespace, Any]:
    """The arguments completed from the files in `args.configs`, and their merged config."""
    data, settled = _settle(Config(args.configs), copy.deepcopy(args), unknown_args)
    return settled, data


def _settle(
    config: Config, args: argparse.Namespace, overrides: Sequence[str]
) -> tuple[Any, argparse.Namespace]:
    if not isinstance(config.data.get("args"), Mapping | None):
        raise config.error(("args",), "`args` must be a mapping")
    config.overrides += map(parse_override, overrides)
    data, args = parse_config_args(config=config.data, args=args, unknown_args=overrides)
    vars(args).update(data["args"])
    return data, args


def overridden_args(overrides: Sequence[str]) -> dict[str, Any]:
    parsed = map(parse_override, overrides)
    return {it.path[1]: it.value for it in parsed if len(it.path) == 2 and it.path[0] == "args"}


def _check_shape(config: Config) -> None:
    stages = config.data.get("stages")
    if not isinstance(stages, Mapping):
        raise config.error(("stages",), "a Catalyst 19 config needs a mapping under `stages`")
    sections = served("dl.ConfigExperiment").STAGE_KEYWORDS
    for path, mapping in config.mappings():
        for key, value in mapping.items():
            is_level = path == ("stages",) or (path[:-1] == ("stages",) and key in sections)
            if is_level and not isinstance(value, Mapping | None):
                raise config.error((*path, key), f"`{key}` must be a mapping, not {value!r}")


def find_expdir(config: Config, expdir: Any) -> Path:
    if expdir is None:
        raise config.error(
            ("args",), "no expdir is given", fix="set `args.expdir`, or pass --expdir"
        )
    beside_config = config.paths[0].parent / str(expdir)
    use_fallback = not os.path.exists(str(expdir)) and beside_config.exists()
    folder = beside_config if use_fallback else Path(str(expdir))
    if not folder.exists():
        fix = "run from the project's folder, or pass --expdir"
        raise config.error(("args", "expdir"), f"the expdir `{expdir}` is not in {Path.cwd()}", fix)
    return folder


@contextlib.contextmanager
def locating_errors(config: Config) -> Iterator[None]:
    """Experiments build from plain dicts, so the line of a mistake is looked up afterwards."""
    try:
        yield
    except ComponentError as error:
        error.where = error.where or config.locate_component(error.component, error.argument)
        raise
