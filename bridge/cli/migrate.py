"""`bridge migrate`: write a config project, a script or a notebook out as a Lightning project."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

from bridge.cli import fit, migrate_script, verify
from bridge.cli.options import Parser, take_value
from bridge.compat import hook
from bridge.config.trainer import add_option
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.verification.scripts.projects import SUFFIXES

SUMMARY = "write a config project, a script or a notebook out as Lightning"

_OWN_FLAGS = ("--out", "--checkpoint")


def main(words: list[str]) -> None:
    parser = _parser()
    end = words.index("--") if "--" in words else len(words)
    (own, for_fit), arguments = _split(words[:end]), words[end + 1 :]
    if {"-h", "--help"} & set(for_fit):
        parser.parse_args(["--help"])
    if "--out" not in own:
        parser.error("--out is not given")
    out = Path(own["--out"])
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BridgeError("this is not an empty folder", where=out, fix="choose another --out")
    if any(word.lower().endswith(SUFFIXES) and word[0] != "-" for word in for_fit):
        if "--checkpoint" in own:
            parser.error("--checkpoint is for configs: a migrated script still reads `.pth` files")
        return migrate_script.main(for_fit, arguments, out, parser)
    if arguments or "--unchecked" in for_fit:
        parser.error("`--` and --unchecked are for a script; a config takes the flags of `fit`")
    request = fit.read_request(for_fit, parser)
    for name in vars(request.flags).keys() & {"out", "checkpoint"}:
        raise BridgeError(f"write --{name} in full")
    with trusting_checkpoints(request.trusts_checkpoints):
        return _migrate(request, for_fit, out, own.get("--checkpoint"))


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
    from bridge.migration.observing.libraries import watch_old_names
    from bridge.migration.project import open_project

    hook.install(request.release)  # again, where the process is no fork
    watch_old_names()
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
        usage="CONFIG... [the flags of fit] --out DIR [--checkpoint OLD.pth]\n"
        "       %(prog)s (SCRIPT | NOTEBOOK) --out DIR [--unchecked] [-- ARG...]",
        description="Write a Catalyst project out as a Lightning project. It runs a few of the "
        "project's batches, and changes none of its files. A script gets the arguments after `--`.",
    )
    fit.add_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--checkpoint", metavar="OLD.pth", help="convert this one to a .ckpt too")
    parser.add_argument(
        "--unchecked", action="store_true", help="do not compare the new script with the old one"
    )
    return parser
