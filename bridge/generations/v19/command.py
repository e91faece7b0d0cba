"""`catalyst-dl run` of 19.x: flags and overrides into the config, then the experiment."""

import argparse
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.config.calling import call
from bridge.config.config import Config
from bridge.config.preflight.staged import StagedPass
from bridge.config.sections import Section, require_mappings
from bridge.config.stages import warn_of_unread_keys
from bridge.generations.common.command import write_arguments
from bridge.generations.common.flags import configured_args, warn_of_overruled
from bridge.generations.experiments.command import (
    check_stages,
    import_experiment_and_runner,
    inspect_expdir,
    run_config,
)
from bridge.generations.experiments.flags import apply_loader_sizes
from bridge.generations.v19 import flags as flag_rules
from bridge.generations.v19 import registry
from bridge.generations.v19.config_experiment import ConfigExperiment
from bridge.generations.v19.release import quirks, served
from bridge.notices import notify


def settle(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    """Write the flags and overrides into the config, and return all of its `args`."""
    configured = configured_args(config.data, overrides)
    flag_rules.refuse_foreign(vars(flags))
    config.note_flags(vars(flags))
    settings = dict(quirks().flag_defaults) | vars(flags)
    given = argparse.Namespace(configs=list(map(str, config.paths)), **settings)
    apply_loader_sizes(config.data, vars(flags), overrides)
    _, args = _settle(config, given, overrides)
    check_stages(config, served("dl.ConfigExperiment").STAGE_KEYWORDS, 19)
    warn_of_overruled(list(dict(quirks().flag_defaults)), configured, vars(flags), vars(args))
    flag_rules.pass_on_devices(config.data, args)
    return args


def fit(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    args = settle(config, flags, overrides)

    def build(expdir: Path) -> tuple[Any, Any]:
        experiment_class, runner_class = import_experiment_and_runner(expdir)
        experiment, runner = experiment_class(config.data), build_runner(runner_class, config.data)
        if type(experiment).__init__ is ConfigExperiment.__init__:
            warn_of_unread_keys(config.data["stages"], experiment.STAGE_KEYWORDS)
        return experiment, runner

    def run(experiment: Any, runner: Any) -> None:
        if getattr(args, "resume", None) is not None:
            flag_rules.explain_resume()
        runner.run_experiment(experiment, check=getattr(args, "check", None) or False)

    return run_config(config, args, preflight, build, run)


def preflight(config: Config) -> None:
    """Import the expdir, and raise the mistakes of a settled config together."""
    inspection, experiment, runner = inspect_expdir(config, import_experiment_and_runner)
    if runner is not None and quirks().reads_runner_params:
        inspection.check_call(runner, "Runner", Section.at(config, ("runner_params",)))
    experiment = experiment or ConfigExperiment
    if isinstance(experiment, type) and issubclass(experiment, ConfigExperiment):
        StagedPass(inspection, registry, 19).run(experiment, quirks().layerwise_key)
    inspection.finish()


def build_runner(runner_class: Any, config: Mapping[str, Any]) -> Any:
    params = config.get("runner_params") or {}
    if params and not quirks().reads_runner_params:
        notify("this Catalyst does not read `runner_params`; they came in 19.12")
        params = {}
    return call(runner_class, "Runner", (), params)


def parse_config_args(
    *, config: Any, args: argparse.Namespace, unknown_args: Sequence[str]
) -> tuple[Any, argparse.Namespace]:
    """Apply overrides, then write every argument that is set into the config's `args`."""
    flag_rules.apply_autoresume(write_arguments(config, args, unknown_args))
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
