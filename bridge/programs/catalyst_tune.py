"""`catalyst-tune` of 22.04: an Optuna study of a config whose values read the variable `trial`."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from bridge.base.extras import require
from bridge.cli import fit
from bridge.config.config import Config
from bridge.config.targets import TreeBuilder
from bridge.programs import catalyst_run, studies, training
from bridge.programs.flags import add_without_defaults, parser_of
from bridge.programs.release import as_a_program, served


def main() -> None:
    """Run the command line in `sys.argv`."""
    with as_a_program():
        parser = training.parser_for("catalyst-tune", "Search a config's values with Optuna.")
        add_without_defaults(parser, [*catalyst_run.FLAGS, *studies.FLAGS])
        _tune(fit.read_request(training.with_default_config(sys.argv[1:], parser), parser))


def parse_args(
    args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
) -> tuple[dict[str, Any], list[str]]:
    known, unknown = parser_of(studies.FLAGS).parse_known_args(args, namespace)
    return vars(known), unknown


def _tune(request: fit.Request) -> None:
    require("optuna", "`catalyst-tune`")
    studies.check_request(request)
    flags = vars(request.flags)
    of_study = vars(parser_of(studies.FLAGS).parse_args([]))
    given = {name: flags.pop(name) for name in of_study if name in flags}

    def score(trial: Any, config: Config) -> Any:
        runner = request.command.fit(config, request.flags, request.overrides, trial)
        loader, metric = (getattr(runner, f"_valid_{key}", None) for key in ("loader", "metric"))
        if metric not in runner.epoch_metrics.get(loader, ()):
            fix = (
                "give `train` a `valid_loader` and a `valid_metric`; their last value is the score"
            )
            raise config.error(("run",), "nothing gives the trial a score", fix)
        return runner.epoch_metrics[loader][metric]

    studies.optimize(_take_study(request.config), request, given, score)


def _take_study(config: Config) -> Any:
    """Build the study, and take its section out of the config."""
    builder = TreeBuilder(served("REGISTRY"), variables={}, locate=config.locate)
    study = builder.build(config.data.pop("study", None), ("study",))
    if not hasattr(study, "optimize"):
        fix = "write `study: {_target_: optuna.create_study, _mode_: call, direction: minimize}`"
        raise config.error(("study",), "`study` builds no Optuna study", fix)
    return study
