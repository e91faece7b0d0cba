"""`catalyst-dl trace`: a run's model as TorchScript, from the code that was saved with the run."""

import argparse
import importlib
from pathlib import Path
from typing import Any

from bridge.errors import UsageError, suggest
from bridge.programs import saved_runs
from bridge.programs.flags import Flag, add_flags, parser_of
from bridge.programs.release import installed, is_within
from bridge.utils import tracing

_WITH_CHOICES, _WITH_STAGES = "19.8.7-", "19.11.4-"
_FLAGS = (
    Flag("logdir", "the folder of the run", type=Path),
    Flag("--method -m", "the model's method to trace", default="forward"),
    *saved_runs.export_flags(_WITH_CHOICES),
    Flag("--mode", "the model's mode", _WITH_CHOICES, choices=["eval", "train"], default="eval"),
    Flag("--with-grad", "let the weights require gradients", _WITH_CHOICES, action="store_true"),
    Flag("--opt-level", "Apex's level, which only shows in the file's name", _WITH_STAGES),
    Flag("--stage", "the stage of the model and the sample; by default the first", _WITH_STAGES),
    Flag("--loader", "the loader of the sample; by default the first", _WITH_STAGES),
)
_TRACERS = {19: "bridge.generations.v19.utils.saved", 20: "bridge.generations.v20.utils.exporting"}


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> argparse.Namespace:
    return parser_of(_FLAGS).parse_args()


def main(args: argparse.Namespace, _: Any) -> None:
    given = vars(args).get
    checkpoint = given("checkpoint", "best")
    how = (given("mode", "eval"), given("with_grad", False), given("opt_level"))
    name = tracing.get_trace_name(args.method, *how, checkpoint)
    output = tracing.export_path(given("out_model"), given("out_dir"), args.logdir, "trace", name)
    if not is_within(_WITH_CHOICES):
        output = Path(args.logdir, "traced.pth")
    saved_runs.check_run(args.logdir, checkpoint, output)
    trace = importlib.import_module(_TRACERS[installed().generation]).trace_model_from_checkpoint
    sample = given("stage"), given("loader")
    try:
        with saved_runs.trusting(args):
            traced = trace(args.logdir, args.method, checkpoint, *sample, *how)
    except AttributeError as error:
        if error.name != args.method:
            raise
        fix = suggest(args.method, (name for name in vars(type(error.obj)) if name[0] != "_"))
        raise UsageError(f"the model has no method `{args.method}`", fix=fix) from None
    tracing.save_traced_model(traced, out_model=output)
