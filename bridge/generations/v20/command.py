"""`catalyst-dl run` of 20.x: flags and overrides into the config, then the experiment."""

import argparse
import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bridge.config.calling import call
from bridge.config.config import Config
from bridge.config.expdir import import_module
from bridge.config.preflight.staged import StagedPass
from bridge.config.sections import Section, as_mapping, require_mappings
from bridge.config.stages import warn_of_unread_keys
from bridge.generations.common.command import (
    write_arguments,
)
from bridge.generations.common.flags import configured_args, switch_defaults, warn_of_overruled
from bridge.generations.experiments.command import (
    check_stages,
    class_of,
    inspect_expdir,
    run_config,
)
from bridge.generations.experiments.flags import apply_loader_sizes
from bridge.generations.v20 import registry, resuming
from bridge.generations.v20.components import distributed_cmd_run
from bridge.generations.v20.config_experiment import ConfigExperiment
from bridge.generations.v20.release import quirks
from bridge.runtime.continuing.run import finds_checkpoint

_SWITCHES = {"apex": "USE_APEX", "amp": "USE_AMP", "distributed": "USE_DDP"}
_LATER_SPELLINGS = {"ddp": "distributed", "fp16": "amp"}


def fit(
    config: Config, flags: argparse.Namespace, overrides: Sequence[str], trial: Any = None
) -> Any:
    args = settle(config, flags, overrides)

    def build(expdir: Path) -> tuple[Any, Any]:
        experiment, runner, _ = prepare_config_api_components(expdir, config.data)
        if trial is not None:
            experiment._trial = trial
        if type(experiment).__init__ is ConfigExperiment.__init__:
            sections = [*experiment.STAGE_KEYWORDS, *ConfigExperiment.STAGE_KEYWORDS]
            warn_of_unread_keys(config.data["stages"], sections)
        return experiment, runner

    def run(experiment: Any, runner: Any) -> None:
        distributed_cmd_run(runner.run_experiment, args.distributed, experiment)

    return run_config(config, args, preflight, build, run)


def preflight(config: Config) -> None:
    """Import the expdir, and raise the mistakes of a settled config together."""
    runner_params = Section.at(config, ("runner_params",))

    def find_classes(expdir: Any) -> tuple[Any, Any]:
        package, named = import_module(expdir), Section.at(config, ("experiment_params",)).data
        experiment = class_of("Experiment", package, dict(named), registry.EXPERIMENTS)
        return experiment, class_of("Runner", package, dict(runner_params.data), registry.RUNNERS)

    inspection, experiment, runner = inspect_expdir(config, find_classes)
    if runner is not None:
        name = getattr(runner, "__name__", "Runner")
        inspection.check_call(runner, name, runner_params, taken=["runner"])
    experiment = experiment or ConfigExperiment
    if isinstance(experiment, type) and issubclass(experiment, ConfigExperiment):
        StagedPass(inspection, registry, 20).run(experiment)
    inspection.finish()


def settle(
    config: Config, flags: argparse.Namespace, overrides: Sequence[str]
) -> argparse.Namespace:
    """Write the flags and overrides into the config, and return all of its `args`."""
    given = {_LATER_SPELLINGS.get(name, name): value for name, value in vars(flags).items()}
    configured = configured_args(config.data, overrides)
    scaling = as_mapping(config.data.get("distributed_params"))
    asked = {_LATER_SPELLINGS.get(name, name): True for name, value in configured.items() if value}
    if scaling.get("amp"):
        asked["amp"] = True
    if scaling.get("apex") and quirks().apex_needs_flag:
        asked["apex"] = True
    defaults = {"seed": 42, **switch_defaults(_SWITCHES, asked, given)}
    start = argparse.Namespace(configs=list(map(str, config.paths)), **defaults | given)
    config.note_flags(given)
    apply_loader_sizes(config.data, given, overrides)
    args = _complete(config, start, overrides)
    _check_shape(config)
    warn_of_overruled(["seed"], configured, given, vars(args))
    precision = {"apex": args.apex, "amp": args.amp}
    if not (args.apex or "apex" in given or quirks().apex_needs_flag):
        del precision["apex"]
    config.data["distributed_params"] = (config.data.get("distributed_params") or {}) | precision
    return args


def _check_shape(config: Config) -> None:
    check_stages(config, ConfigExperiment.STAGE_KEYWORDS, 20)
    require_mappings(config, [("distributed_params",), ("runner_params",), ("experiment_params",)])


def prepare_config_api_components(expdir: Any, config: Any) -> tuple[Any, Any, Any]:
    """The experiment and the runner that an expdir or a config names, and the config."""
    package, own = import_module(expdir), copy.deepcopy(config)
    experiment_params = own.get("experiment_params") or {}
    runner_params = own.get("runner_params") or {}
    experiment = class_of("Experiment", package, experiment_params, registry.EXPERIMENTS)
    runner = class_of("Runner", package, runner_params, registry.RUNNERS)
    return (
        experiment(own),
        call(runner, getattr(runner, "__name__", "Runner"), (), runner_params),
        config,
    )


def import_experiment_and_runner(expdir: Any) -> tuple[Any, Any]:
    """What an experiment folder exports; the `Experiment` may be None."""
    package = import_module(expdir)
    return getattr(package, "Experiment", None), class_of("Runner", package, {}, registry.RUNNERS)


def parse_config_args(
    *, config: Any, args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[Any, argparse.Namespace]:
    """Apply overrides, write the arguments into `args`, and turn `autoresume` into `resume`."""
    written = write_arguments(config, args, unknown_args)
    path = resuming.path_of(written.get("logdir"), f"{written.get('autoresume')}_full")
    is_automatic = written.get("autoresume") and written.get("resume") is None
    if is_automatic and finds_checkpoint(written.get("logdir"), path):
        written["resume"] = path
    return config, args


def parse_args_uargs(
    args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[argparse.Namespace, Any]:
    """The arguments completed from the files in `args.configs`, and their merged config."""
    config = Config(args.configs)
    return _complete(config, copy.deepcopy(args), unknown_args), config.data


def _complete(
    config: Config, args: argparse.Namespace, overrides: Sequence[str]
) -> argparse.Namespace:
    require_mappings(config, [("args",)])
    config.note_overrides(overrides)
    parse_config_args(config=config.data, args=args, unknown_args=overrides)
    return argparse.Namespace(**vars(args) | config.data["args"])
