"""`catalyst-run` of 22.x, and the steps of it that scripts call."""

import argparse
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bridge.cli import fit
from bridge.config.config import Config
from bridge.programs import training
from bridge.programs.flags import Flag, parser_of
from bridge.programs.release import as_a_program, served

FLAGS = (
    Flag(training.CONFIGS, "config files", dest="configs", nargs="+", default=("config.yml",)),
    *training.CUDNN_FLAGS,
)


def main() -> None:
    """Run the command line in `sys.argv`."""
    with as_a_program():
        _execute(sys.argv[1:])


def _execute(words: Sequence[str]) -> None:
    description = "Build a config, by default config.yml, and make the calls under its `run`."
    parser = fit.add_flags(training.parser_for("catalyst-run", description))
    fit.carry_out(fit.read_request(training.with_default_config(words, parser), parser), [*words])


def parse_args(
    args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
) -> tuple[dict[str, Any], list[str]]:
    known, unknown = parser_of(FLAGS).parse_known_args(args, namespace)
    return vars(known), unknown


def run_from_config(
    configs: Iterable[str], deterministic: bool | None = None, benchmark: bool | None = None
) -> None:
    _execute([*map(str, configs), *fit.as_words(deterministic=deterministic, benchmark=benchmark)])


def process_configs(
    configs: Iterable[str], deterministic: bool | None = None, benchmark: bool | None = None
) -> dict[str, Any]:
    """Set cuDNN's modes, and return the merged config."""
    served("prepare_cudnn")(deterministic, benchmark)
    return Config(list(configs)).data


def run_from_params(experiment_params: Mapping[str, Any]) -> None:
    """Make the calls of a config that is built already."""
    for entry in experiment_params["run"]:
        arguments = dict(entry)
        method = arguments.pop("_call_")
        if (result := getattr(experiment_params["runner"], method)(**arguments)) is not None:
            logging.getLogger("catalyst.contrib.scripts.run").info("%s:\n%s", method, result)
