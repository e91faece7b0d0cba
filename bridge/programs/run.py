"""`catalyst-dl run`: `bridge fit` on the installed release."""

import argparse
from collections.abc import Sequence

from bridge.cli import fit
from bridge.cli.options import Parser
from bridge.errors import UsageError
from bridge.programs import hydra_run, training
from bridge.programs.flags import Flag, add_flags, parser_of, switch
from bridge.programs.release import installed, is_within

_WITH_HYDRA = "20.12-21.12"
_FLAGS = (
    *training.COMMON_FLAGS,
    Flag("--logdir", "where checkpoints and logs go"),
    Flag("--resume", "a checkpoint to start from", "-20.12 21.11-"),
    Flag("--autoresume", "resume from the logdir", "20.2.2-20.12 21.11-", choices=["best", "last"]),
    Flag("--seed", "the seed, whatever the config says", type=int, default=42),
    switch("--check", "run only a few batches of a few epochs"),
    switch("--overfit", "repeat one batch", "20.7-"),
    switch("--apex", "mixed precision", "20.2.1-"),
    switch("--amp", "mixed precision", "20.9-"),
    switch("--fp16", "mixed precision", "21.3.1-"),
    switch("--distributed -ddp", "a process for each GPU", "20.2.2-21.3"),
    switch("--ddp", "a process for each GPU", "21.3.1-"),
    switch("--hydra", "compose the config with Hydra", _WITH_HYDRA),
)


def _parser() -> Parser:
    description = (
        "Train from config files, merged left to right. An override such as "
        "--stages/optimizer_params/lr=0.1:float sets a value. In 20.12 and 21.x, with --hydra "
        "the other words are Hydra's."
    )
    parser = fit.add_flags(training.parser_for("catalyst-dl run", description))
    parser.add_argument("-ddp", dest="distributed", action="store_true", help=argparse.SUPPRESS)
    return parser


def execute(words: Sequence[str]) -> None:
    """Run the words that follow `run`."""
    rest = [word for word in words if word not in ("--hydra", "--no-hydra")]
    if "--hydra" not in words:
        fit.carry_out(fit.read_request(rest, _parser()), rest)
    elif is_within(_WITH_HYDRA):
        hydra_run.execute(rest)
    else:
        raise UsageError(f"Catalyst {installed().name} has no --hydra", fix="it came in 20.12")


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> tuple[argparse.Namespace, list[str]]:
    return parser_of(_FLAGS).parse_known_args()


def main(args: argparse.Namespace, unknown_args: Sequence[str]) -> None:
    if vars(args).get("hydra"):
        hydra_run.execute(unknown_args)
    elif not vars(args).get("configs"):
        raise UsageError("no config is given", fix="pass --config FILE")
    else:
        fit.carry_out(training.request_from(args, unknown_args, _FLAGS, _parser()), [*unknown_args])
