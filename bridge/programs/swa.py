"""`catalyst-dl swa`: the mean of the weights in several checkpoints."""

import argparse
from pathlib import Path
from typing import Any

import torch

from bridge.base.files import replacing
from bridge.generations.common.swa import get_averaged_weights_by_path_mask, matching_checkpoints
from bridge.programs import saved_runs
from bridge.programs.flags import Flag, add_flags, parser_of
from bridge.programs.outputs import refuse_overwriting

_FLAGS = (
    Flag("--logdir", "the folder of the run", type=Path),
    Flag(
        "--models-mask --model-mask -m",
        "a glob in LOGDIR/checkpoints, or without --logdir in the working folder",
        default="*.pth",
    ),
    Flag("--output-path", "the file to write", type=Path, default="./swa.pth"),
    saved_runs.TRUST_FLAG,
)


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> argparse.Namespace:
    return parser_of(_FLAGS).parse_args()


def main(args: argparse.Namespace, _: Any) -> None:
    refuse_overwriting(matching_checkpoints(args.models_mask, args.logdir), [args.output_path])
    with saved_runs.trusting(args):
        weights = get_averaged_weights_by_path_mask(args.models_mask, args.logdir)
    with replacing(args.output_path) as file:
        torch.save(weights, file)
