"""What the programs that train share: their flags, and the way to `bridge fit`."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator, Sequence

from bridge.cli import fit
from bridge.cli.children import serving_children
from bridge.cli.lifetime import add_run_flags
from bridge.cli.options import Parser
from bridge.programs.flags import Flag, parser_of, switch
from bridge.programs.release import installed
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.runtime.continuing.run import current_run
from bridge.settings import run_settings

CONFIGS = "--config --configs -C"
CUDNN_FLAGS = (
    switch("--deterministic", "cuDNN's deterministic mode", "19.8.6-"),
    switch("--benchmark", "cuDNN's benchmark mode", "19.8.6-"),
)
COMMON_FLAGS = (
    Flag(CONFIGS, "config files, merged left to right", dest="configs", nargs="+"),
    Flag("--expdir", "the package with the project's classes"),
    Flag("--baselogdir", "log to a dated folder in this one"),
    Flag("-j --num-workers", "the loaders' workers in every stage", "-20.12", type=int),
    Flag("-b --batch-size", "the batch size of every stage", "-20.12", type=int),
    Flag("-e --num-epochs", "for stages that set none of their own", "-20.12", type=int),
    switch("--verbose", "show all batch metrics on the progress bar"),
    switch("--timeit", "add timers to the batch metrics", "20.4-"),
    *CUDNN_FLAGS,
)


def parser_for(program: str, description: str) -> Parser:
    """A parser with bridge's own options, for the installed release.

    Under `bridge run`, that command's `--continue` and `--compile` hold.
    """
    parser = Parser("fit", usage="[OPTION...]", description=description)
    parser.prog = program
    add_run_flags(parser)
    outer = current_run()
    continues = outer is not None and outer.continues
    parser.set_defaults(
        catalyst=installed().name, continues=continues, compile=run_settings.compiles
    )
    return parser


@contextlib.contextmanager
def under_options(compiles: bool, trusts_checkpoints: bool | None) -> Iterator[None]:
    """What `fit` sets around a training, for a command that runs several."""
    with (
        run_settings.using(compiles=compiles),
        serving_children(),
        trusting_checkpoints(trusts_checkpoints),
    ):
        yield


def with_default_config(words: Sequence[str], parser: Parser) -> list[str]:
    """Catalyst 22 reads `config.yml` unless it is given another."""
    given, _ = parser.parse_known_intermixed_args(fit.split_words(list(words), parser)[0])
    is_named = vars(given).get("paths") or vars(given).get("configs")
    return [*words] if is_named else [*words, "--config", "config.yml"]


def request_from(
    args: argparse.Namespace, unknown_args: Sequence[str], flags: Iterable[Flag], parser: Parser
) -> fit.Request:
    """For a script that parses for itself. What it adds to `args` goes to the config's `args`."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    request = fit.read_request([*unknown_args, "--config", *map(str, given.pop("configs"))], parser)
    known = vars(parser_of(flags).parse_args([]))
    vars(request.flags).update({name: given.pop(name) for name in known if name in given})
    if given:
        request.config.data["args"] = {**(request.config.data.get("args") or {}), **given}
    return request
