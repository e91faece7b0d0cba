"""`catalyst-dl quantize`: a run's weights, dynamically quantized to 8 bits."""

import argparse
from pathlib import Path
from typing import Any

import torch

from bridge.errors import UsageError, suggest
from bridge.programs import saved_runs
from bridge.programs.flags import Flag, add_flags, parser_of
from bridge.programs.release import served
from bridge.utils.tracing import export_path

_FLAGS = (
    Flag("--logdir", "the folder of the run", type=Path, required=True),
    *saved_runs.export_flags(),
    Flag("--stage", "the stage of the model; by default the first"),
    Flag("--verbose", "say what was written", action="store_true"),
    Flag("--backend", "torch's quantized engine, such as fbgemm or qnnpack"),
)


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> argparse.Namespace:
    return parser_of(_FLAGS).parse_args()


def main(args: argparse.Namespace, _: Any) -> None:
    name = f"{args.checkpoint}_quantized.pth"
    output = export_path(args.out_model, args.out_dir, args.logdir, "quantized", name)
    saved_runs.check_run(args.logdir, args.checkpoint, output)
    if args.backend not in (None, *(engines := torch.backends.quantized.supported_engines)):
        fix = suggest(args.backend, engines)
        raise UsageError(f"torch has no quantized engine `{args.backend}` here", fix=fix)
    quantize = served("quantize_model_from_checkpoint")
    with saved_runs.trusting(args):
        model = quantize(args.logdir, args.checkpoint, args.stage, backend=args.backend)
    served("save_quantized_model")(model, out_model=output)
    if args.verbose:
        print(f"Quantized `{args.checkpoint}` to {output}")
