"""`bridge fit`: train from config files, with the flags of the release's own command."""

import argparse
import copy
import importlib
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from bridge.base.secrets import options_in
from bridge.cli.children import serving_children
from bridge.cli.lifetime import add_run_flags, as_a_run
from bridge.cli.options import (
    TRAINER_PREFIX,
    Parser,
    install_release,
    take_trainer_option,
    under_trainer_options,
)
from bridge.compat import choosing
from bridge.compat.detection import detect_config
from bridge.config.config import Config
from bridge.errors import UsageError, suggest
from bridge.releases import Release
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.settings import run_settings

SUMMARY = "train from Catalyst config files"
_NOT_COMPARED = ("logdir", "verbose")


@dataclass
class Request:
    """A parsed command line that names configs, ready for the release's own command."""

    config: Config
    release: Release
    flags: argparse.Namespace
    overrides: list[str]
    trainer: list[tuple[str, Any]]
    trusts_checkpoints: bool | None
    continues: bool
    compiles: bool

    @property
    def command(self) -> ModuleType:
        return importlib.import_module(f"bridge.generations.v{self.release.generation}.command")


def main(words: list[str], trainer: Mapping[str, Any] | None = None) -> Any:
    """Train, and return the runner."""
    return carry_out(read_request(words, _parser()), words, trainer)


def carry_out(request: Request, words: list[str], trainer: Mapping[str, Any] | None = None) -> Any:
    options = [*request.trainer, *(trainer or {}).items()]
    with (
        run_settings.using(compiles=request.compiles),
        serving_children(),
        trusting_checkpoints(request.trusts_checkpoints),
        under_trainer_options(options),
        as_a_run(request.continues, _settings_of(request, options), is_config=True) as run,
    ):
        given = [
            vars(request.flags).get("logdir"),
            *(value for _, value in options_in(request.overrides)),
        ]
        logdirs = (str(logdir).removesuffix(":str") for logdir in given if logdir)
        run.begin(words, (), [*logdirs, *logdirs_in(request.config.data)])
        return request.command.fit(request.config, request.flags, request.overrides)


def _settings_of(request: Request, options: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the settings that `--continue` compares. The logdir is left out: it may move."""
    flags = {
        name: value for name, value in vars(request.flags).items() if name not in _NOT_COMPARED
    }
    flags |= {"compile": True} if request.compiles else {}
    settings = {**request.config.data, "--catalyst": request.release.name}
    if isinstance(args := settings.get("args"), Mapping):
        settings["args"] = {
            name: value for name, value in args.items() if name not in _NOT_COMPARED
        }
    return (
        settings
        | {f"--{name.replace('_', '-')}": value for name, value in flags.items()}
        | dict(override.partition("=")[::2] for override in request.overrides)
        | {f"{TRAINER_PREFIX}{name}": value for name, value in options}
    )


def logdirs_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        if isinstance(logdir := value.get("logdir"), str):
            # A checkpoint folder may lie inside the run's.
            yield from (logdir, os.path.dirname(logdir))
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        yield from logdirs_in(member)


def read_request(words: list[str], parser: Parser) -> Request:
    """Read the configs, and install their release."""
    ours, overrides, from_words = split_words(words, parser)
    flags, unknown = parser.parse_known_intermixed_args(ours)
    bare, listed = (vars(flags).pop(name, []) for name in ("paths", "configs"))
    _refuse_stray_words(bare, ours)
    if not (paths := [*bare, *listed]):
        parser.error("no config is given")
    config = Config(paths)
    release = install_release(
        vars(flags).pop("catalyst"),
        lambda: detect_config(config, vars(flags).get("expdir"), words, choosing.named()),
    )
    block = config.data.get("trainer") or {}
    if not isinstance(block, Mapping):
        raise config.error(("trainer",), "`trainer` must be a mapping of the Trainer's arguments")
    trainer = [*copy.deepcopy(block).items(), *from_words]
    trusts = vars(flags).pop("trust_checkpoints")
    continues, compiles = (vars(flags).pop(flag, False) for flag in ("continues", "compile"))
    overrides = [*unknown, *overrides]
    return Request(config, release, flags, overrides, trainer, trusts, continues, compiles)


def _refuse_stray_words(bare: list[str], words: list[str]) -> None:
    """A file after `--config=a.yml` would be merged before that one, and not from left to right."""
    leading = list(itertools.takewhile(lambda word: not word.startswith(("-C", "--conf")), words))
    for word in (word for word in bare if word not in leading):
        fix = "list all configs as in `--config a.yml b.yml`, and an override as --name=VALUE:TYPE"
        raise UsageError(f"`{word}` belongs to no flag", fix=fix)


def split_words(words: list[str], parser: Parser) -> tuple[list[str], list[str], list[Any]]:
    """Take out overrides and Trainer options, which argparse would mistake or abbreviate."""
    ours, overrides, trainer = [], [], []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        name, has_value, _ = word.partition("=")
        if word.startswith(TRAINER_PREFIX):
            trainer.append(take_trainer_option(word, rest))
        elif word.startswith("--") and has_value and name not in parser.flags:
            overrides.append(word)
        else:
            ours.append(word)
    return ours, overrides, trainer


def _parser() -> Parser:
    parser = Parser(
        "fit",
        usage="CONFIG... [OPTION...] [--path/to/key=VALUE:TYPE...]",
        description="Train from Catalyst config files, merged left to right. An override such as "
        "--stages/optimizer_params/lr=0.1:float sets a value; --name=VALUE:TYPE sets `args.name`. "
        "Catalyst 22 takes no overrides, and passes flags such as --logdir on to `train`.",
    )
    add_run_flags(parser)
    return add_flags(parser)


def add_flags(parser: Parser) -> Parser:
    """Add the flags of `fit`, without defaults, since each release has its own."""
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("paths", nargs="*", metavar="CONFIG", help="a .yml, .yaml or .json file")
    parser.add_argument(
        "-C", "--config", "--configs", dest="configs", nargs="+", metavar="CONFIG", help="the same"
    )
    parser.add_argument("--expdir", metavar="DIR", help="the package with Experiment and Runner")
    parser.add_argument("--logdir", metavar="DIR", help="where checkpoints and logs go")
    parser.add_argument("--baselogdir", metavar="DIR", help="log to a dated folder in this one")
    parser.add_argument("--resume", metavar="PATH", help="a checkpoint to start from")
    parser.add_argument(
        "--autoresume", choices=["best", "last"], help="start from this checkpoint of the logdir"
    )
    for names, meaning in (
        (["--seed"], "42 unless given, whatever the config says"),
        (["-e", "--num-epochs"], "for stages that set none of their own"),
        (["-b", "--batch-size"], "19.x, 20.x: the batch size of every stage"),
        (["-j", "--num-workers"], "19.x, 20.x: the loaders' workers in every stage"),
    ):
        parser.add_argument(*names, type=int, metavar="N", help=meaning)
    for name, meaning in (
        ("--verbose", "show all batch metrics on the progress bar"),
        ("--check", "run only a few batches of a few epochs"),
        ("--timeit", "20.x, 21.x: add timers to the batch metrics"),
        ("--overfit", "20.x, 21.x: repeat one batch"),
        ("--distributed", "20.x: a process for each GPU"),
        ("--ddp", "21.x: a process for each GPU"),
        ("--apex", "20.x, 21.x: mixed precision"),
        ("--amp", "20.x, 21.x: mixed precision"),
        ("--fp16", "21.x: mixed precision"),
        ("--deterministic", "cuDNN's deterministic mode"),
        ("--benchmark", "cuDNN's benchmark mode"),
    ):
        parser.add_argument(name, action=argparse.BooleanOptionalAction, help=meaning)
    return parser


def as_words(**flags: Any) -> list[str]:
    """Turn keyword arguments into the flags of the same names. None leaves a flag out."""
    known = {flag[2:].replace("-", "_"): flag for flag in _parser().flags if flag.startswith("--")}
    known["continue_"] = known.pop("continue")
    words = []
    for name, value in flags.items():
        if name not in known:
            raise UsageError(f"`fit` has no flag `{name}`", fix=suggest(name, known))
        if isinstance(value, bool):
            words.append(known[name] if value else known[name].replace("--", "--no-"))
        elif value is not None:
            words.append(f"{known[name]}={value}")
    return words
