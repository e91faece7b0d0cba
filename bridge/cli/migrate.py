"""`bridge migrate`: write a config project out as a Lightning project."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

from bridge.cli import fit, verify
from bridge.cli.options import Parser, take_value
from bridge.compat import hook
from bridge.config.trainer import add_option
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints

SUMMARY = "write a config project out as a Lightning project"

_OWN_FLAGS = ("--out", "--checkpoint")
_FOR_SCRIPTS = (
    "use `python -m bridge run SCRIPT`, or call `bridge.install(RELEASE)` before it imports "
    "catalyst; then `bridge.wrap(runner, ...)` gives a LightningModule for your own Trainer"
)


def main(words: list[str]) -> None:
    parser = _parser()
    own, for_fit = _split(words)
    for word in for_fit:
        if word.endswith((".py", ".ipynb")) and not word.startswith("-"):
            raise BridgeError("`migrate` reads configs, not scripts", where=word, fix=_FOR_SCRIPTS)
    if "--out" not in own and not {"-h", "--help"} & set(for_fit):
        parser.error("--out is not given")
    out = Path(own.get("--out", ""))
    if "--out" in own and out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BridgeError("this is not an empty folder", where=out, fix="choose another --out")
    request = fit.read_request(for_fit, parser)
    for name in vars(request.flags).keys() & {"out", "checkpoint"}:
        raise BridgeError(f"write --{name} in full")
    with trusting_checkpoints(request.trusts_checkpoints):
        _migrate(request, for_fit, out, own.get("--checkpoint"))


def _migrate(request: fit.Request, words: list[str], out: Path, checkpoint: str | None) -> None:
    from bridge.migration.links import Placement, place_data
    from bridge.migration.writing import write_project
    from bridge.verification.accesses import observe
    from bridge.verification.scratch.processes import call_confined

    contents = call_confined(partial(_read_project, request, words, out, checkpoint))
    placement = Placement()
    if contents.data:
        print("Running the old project briefly, to see which data it writes.", flush=True)
        legacy = verify.legacy_project(words, _parser())
        placement = place_data(contents.data, observe(legacy))
    write_project(contents, placement, out)
    print(contents.summary)


def _read_project(
    request: fit.Request, words: list[str], out: Path, checkpoint: str | None, redirection: Any
) -> Any:
    """In a process of its own, since it imports and runs the project's code."""
    from bridge.cli.tracebacks import users_line
    from bridge.generations.common.command import locating_errors
    from bridge.migration.credentials import credentials_in
    from bridge.migration.migrating import Order, migrate
    from bridge.migration.project import open_project

    hook.install(request.release)  # again, where the process is no fork
    trainer: dict[str, Any] = {}
    for name, value in request.trainer:
        add_option(trainer, name, value)
    try:
        request.command.settle(request.config, request.flags, request.overrides)
        credentials = credentials_in(request.overrides, fit.split_words(words, _parser())[2])
        with locating_errors(request.config):
            request.command.preflight(request.config)
            project = open_project(request.release, request.config, trainer)
            arguments = copy.deepcopy(request.config), request.flags, request.overrides
            order = Order(out, checkpoint, words, credentials)
            return migrate(project, partial(request.command.fit, *arguments), redirection, order)
    except BridgeError as error:
        error.where = error.where or users_line(error)  # the traceback stays in this process
        raise


def _split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    own, others, rest = {}, [], list(words)
    while rest:
        word = rest.pop(0)
        if word.partition("=")[0] in _OWN_FLAGS:
            name, own[name] = take_value(word, rest)
        else:
            others.append(word)
    return own, others


def _parser() -> Parser:
    parser = Parser(
        "migrate",
        usage="CONFIG... [the flags of fit] --out DIR [--checkpoint OLD.pth]",
        description="Write a Catalyst config project out as a Lightning project. It imports the "
        "project and may run a few of its batches, and changes none of its files.",
    )
    fit.add_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--checkpoint", metavar="OLD.pth", help="convert this one to a .ckpt too")
    return parser
