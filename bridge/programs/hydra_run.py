"""`catalyst-dl run --hydra`: Hydra composes the config, and runs each job in its own folder."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bridge.base.extras import require
from bridge.cli import fit
from bridge.cli.lifetime import as_a_run
from bridge.cli.options import TRAINER_PREFIX, take_trainer_option, under_trainer_options
from bridge.programs import training
from bridge.programs.release import as_a_program, installed


def main(cfg: Any = None) -> None:
    """Run the command line in `sys.argv`, or a config that is composed already."""
    with as_a_program():
        execute(sys.argv[1:] if cfg is None else [], cfg)


def execute(words: Sequence[str], composed: Any = None) -> None:
    hydra = require("hydra", "--hydra")
    options, trainer, of_hydra = _split(words)
    command = importlib.import_module(f"bridge.generations.v{installed().generation}.hydra_command")

    def job(cfg: Any) -> None:
        settings = {**require("omegaconf").OmegaConf.to_container(cfg), "--catalyst": release}
        settings |= {f"{TRAINER_PREFIX}{name}": value for name, value in trainer}
        with as_a_program(), as_a_run(options.continues, settings, is_config=True) as run:
            run.begin(words, (), [".", *fit.logdirs_in(settings)])
            command.main_worker(command.prepare_hydra_config(cfg))

    release, argv = installed().name, sys.argv
    sys.argv = [argv[0], *of_hydra]  # Hydra reads nothing else
    try:
        with (
            training.under_options(options.compile, options.trust_checkpoints),
            under_trainer_options(trainer),
            warnings.catch_warnings(),
        ):
            # Catalyst's configs count on Hydra 1.1, whose jobs ran in their output folders.
            warnings.filterwarnings(
                "ignore", r'\s*(version_base="1.1"|Future Hydra versions will no)'
            )
            hydra.main(config_path=None, version_base="1.1")(job)(composed)
    finally:
        sys.argv = argv


def _split(words: Sequence[str]) -> tuple[argparse.Namespace, list[Any], list[str]]:
    """Return bridge's options, the Trainer's, and Hydra's words."""
    parser = training.parser_for("catalyst-dl run --hydra", "")
    ours: list[str] = []
    of_hydra: list[str] = []
    trainer, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word.startswith(TRAINER_PREFIX):
            trainer.append(take_trainer_option(word, rest))
        else:
            is_ours = word in parser.flags - {"-h", "--help", "--catalyst"}
            (ours if is_ours else of_hydra).append(word)
    return parser.parse_args(ours), trainer, of_hydra
