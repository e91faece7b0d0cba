"""The steps of `catalyst-dl run` that 19.x and 20.x share."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge import releases
from bridge.config.config import Config, KeyPath
from bridge.config.expdir import import_module
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.own_code import OwnCode
from bridge.config.records import dump_code, dump_environment
from bridge.config.sections import limit_sharing, require_mappings, stage_names
from bridge.errors import ConfigError
from bridge.generations.common.command import find_expdir, locating_errors, no_stages
from bridge.generations.experiments.registry import Registry
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed


def run_config(
    config: Config,
    args: argparse.Namespace,
    preflight: Callable[[Config], None],
    build: Callable[[Path], tuple[Any, Any]],
    run: Callable[[Any, Any], object],
) -> Any:
    """`build` makes the experiment and the runner from the expdir, and `run` gets the two."""
    set_global_seed(args.seed)
    prepare_cudnn(getattr(args, "deterministic", None), getattr(args, "benchmark", None))
    with locating_errors(config) as progress:
        preflight(config)
        expdir = find_expdir(config, getattr(args, "expdir", None))
        experiment, runner = build(expdir)
        progress.stage = lambda: ("stages", getattr(runner.state, "stage", None))
        if not experiment.stages:
            raise config.error(("stages",), "there is no stage to run", fix="add one: `train: {}`")
        if experiment.logdir is not None:
            dump_environment(config.data, experiment.logdir, config.paths)
            dump_code(expdir, experiment.logdir)
        run(experiment, runner)
    if isinstance(getattr(runner.state, "exception", None), KeyboardInterrupt):
        raise runner.state.exception  # `--verbose` swallows it, but the run is not done
    return runner


def check_stages(config: Config, sections: Sequence[str], generation: int) -> None:
    if not isinstance(config.data.get("stages"), Mapping):
        raise no_stages(config, generation)
    paths: list[KeyPath] = [("stages", name) for name in config.data["stages"]]
    paths += [("stages", name, key) for name in stage_names(config, sections) for key in sections]
    require_mappings(config, paths)
    limit_sharing(config, sections)


def inspect_expdir(
    config: Config, find_classes: Callable[[Path], tuple[Any, Any]]
) -> tuple[Inspection, Any, Any]:
    """An inspection, the Experiment and the Runner. If they fail to import, both are None."""
    try:
        expdir = find_expdir(config, config.data["args"].get("expdir"))
        experiment, runner = find_classes(expdir)
    except ConfigError as error:
        return Inspection.without_code(config, error), None, None
    return Inspection(config, OwnCode([experiment, runner], [expdir])), experiment, runner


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


def class_of(kind: str, package: Any, params: dict[str, Any], names: Registry) -> Any:
    """From 20.x, a config may name the Experiment or Runner that its expdir does not export."""
    exported, named = getattr(package, kind, None), params.pop(kind.lower(), None)
    key = f"{kind.lower()}_params.{kind.lower()}"
    if exported is None and named is None:
        raise ConfigError(
            f"the expdir exports no {kind}",
            where=package.__file__,
            fix=f"import one there as `{kind}`, or name a registered one in `{key}`",
        )
    refuses_both = releases.current(20).quirks.refuses_two_definitions
    if exported is not None and named is not None and refuses_both:
        problem = f"the expdir exports its {kind}, and `{key}` names one too"
        raise ConfigError(problem, where=package.__file__, fix="keep one of them")
    return exported or names.get(named)
