"""`catalyst-dl run` of 19.x: flags and overrides into the config, then the experiment."""

import argparse
import contextlib
import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.base.lookup import UnknownNameError
from bridge.config.calling import ComponentError, call
from bridge.config.config import Config, KeyPath
from bridge.config.expdir import import_module, missing_expdir
from bridge.config.overrides import parse_override, set_path
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.own_code import OwnCode
from bridge.config.preflight.staged import StagedPass
from bridge.config.preflight.watching import locate_name
from bridge.config.records import dump_code, dump_environment
from bridge.config.sections import Section, limit_sharing, require_mappings, stage_names
from bridge.config.stages import warn_of_unread_keys
from bridge.errors import ConfigError
from bridge.generations.common.flags import configured_args, warn_of_overruled
from bridge.generations.experiments.flags import apply_loader_sizes
from bridge.generations.v19 import flags as flag_rules
from bridge.generations.v19 import registry
from bridge.generations.v19.config_experiment import ConfigExperiment
from bridge.generations.v19.release import quirks, served
from bridge.notices import notify
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed


def settle(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    """Write the flags and overrides into the config, and return all of its `args`."""
    configured = configured_args(config.data, overrides)
    flag_rules.refuse_foreign(vars(flags))
    config.note_flags(vars(flags))
    settings = dict(quirks().flag_defaults) | vars(flags)
    given = argparse.Namespace(configs=list(map(str, config.paths)), **settings)
    apply_loader_sizes(config.data, vars(flags), overrides)
    _, args = _settle(config, given, overrides)
    _check_shape(config)
    warn_of_overruled(list(dict(quirks().flag_defaults)), configured, vars(flags), vars(args))
    flag_rules.pass_on_devices(config.data, args)
    return args


def fit(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    args = settle(config, flags, overrides)
    set_global_seed(args.seed)
    prepare_cudnn(getattr(args, "deterministic", None), getattr(args, "benchmark", None))
    with locating_errors(config) as progress:
        preflight(config)
        expdir = find_expdir(config, getattr(args, "expdir", None))
        experiment_class, runner_class = import_experiment_and_runner(expdir)
        experiment, runner = experiment_class(config.data), _build_runner(runner_class, config.data)
        progress.stage = lambda: ("stages", getattr(runner.state, "stage", None))
        if type(experiment).__init__ is ConfigExperiment.__init__:
            warn_of_unread_keys(config.data["stages"], experiment.STAGE_KEYWORDS)
        if not experiment.stages:
            raise config.error(("stages",), "there is no stage to run", fix="add one: `train: {}`")
        if getattr(args, "resume", None) is not None:
            flag_rules.explain_resume()
        if experiment.logdir is not None:
            dump_environment(config.data, experiment.logdir, config.paths)
            dump_code(expdir, experiment.logdir)
        runner.run_experiment(experiment, check=getattr(args, "check", None) or False)
    if isinstance(getattr(runner.state, "exception", None), KeyboardInterrupt):
        raise runner.state.exception  # `--verbose` forgives it, but the run is not done
    return runner


def preflight(config: Config) -> None:
    """Import the expdir, and raise the mistakes of a settled config together."""
    inspection, experiment, runner = inspect_expdir(config, import_experiment_and_runner)
    if runner is not None and quirks().reads_runner_params:
        inspection.check_call(runner, "Runner", Section.at(config, ("runner_params",)))
    experiment = experiment or ConfigExperiment
    if isinstance(experiment, type) and issubclass(experiment, ConfigExperiment):
        StagedPass(inspection, registry, 19).run(experiment, quirks().layerwise_key)
    inspection.finish()


def inspect_expdir(
    config: Config, find_classes: Callable[[Path], tuple[Any, Any]]
) -> tuple[Inspection, Any, Any]:
    """An inspection, the Experiment and the Runner. Without these, it goes on as far as it can."""
    try:
        expdir = find_expdir(config, config.data["args"].get("expdir"))
        experiment, runner = find_classes(expdir)
    except ConfigError as error:
        return Inspection.without_code(config, error), None, None
    return Inspection(config, OwnCode([experiment, runner], [expdir])), experiment, runner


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
    require_mappings(config, [("args",), ("distributed_params",)])
    config.note_overrides(overrides)
    data, args = parse_config_args(config=config.data, args=args, unknown_args=overrides)
    vars(args).update(data["args"])
    return data, args


def _check_shape(config: Config) -> None:
    stages = config.data.get("stages")
    if not isinstance(stages, Mapping):
        raise no_stages(config, 19)
    check_stages(config, served("dl.ConfigExperiment").STAGE_KEYWORDS)


def no_stages(config: Config, generation: int) -> ConfigError:
    problem = f"a Catalyst {generation} config needs a stage under `stages`"
    return config.error(("stages",), problem, fix="add one, or pass the file that has them too")


def check_stages(config: Config, sections: Sequence[str]) -> None:
    paths: list[KeyPath] = [("stages", name) for name in config.data["stages"]]
    names = stage_names(config, sections)
    require_mappings(config, [*paths, *(("stages", it, key) for it in names for key in sections)])
    limit_sharing(config, sections)


def find_expdir(config: Config, expdir: Any) -> Path:
    if expdir is None:
        raise config.error(
            ("args",), "no expdir is given", fix="set `args.expdir`, or pass --expdir"
        )
    beside_config = config.paths[0].parent / str(expdir)
    use_fallback = not os.path.exists(str(expdir)) and beside_config.exists()
    folder = beside_config if use_fallback else Path(str(expdir))
    if not (folder / "__init__.py").is_file():
        problem, fix = missing_expdir(expdir, folder)
        raise config.error(("args", "expdir"), problem, fix)
    return folder


@dataclass
class Progress:
    stage: Callable[[], KeyPath] = tuple
    """Gives the path of the stage that is running."""


@contextlib.contextmanager
def locating_errors(config: Config) -> Iterator[Progress]:
    """Experiments build from plain dicts, so the line of a mistake is looked up afterwards."""
    progress = Progress()
    try:
        yield progress
    except ComponentError as error:
        error.where = error.where or config.locate_component(error.component, error.argument)
        raise
    except UnknownNameError as error:
        error.where = error.where or locate_name(config, error, progress.stage())
        raise
