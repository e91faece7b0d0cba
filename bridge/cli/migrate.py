"""`bridge migrate`: write a config project out as a Lightning project."""

import sys
from pathlib import Path
from typing import Any

from bridge.cli import fit
from bridge.cli.options import Parser, take_value
from bridge.config.trainer import add_option
from bridge.errors import BridgeError
from bridge.runtime.trust import trusting_checkpoints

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
    sys.dont_write_bytecode = True  # not even that in the old project
    request = fit.read_request(for_fit, parser)
    with trusting_checkpoints(request.trusts_checkpoints):
        _migrate(request, out, own.get("--checkpoint"), for_fit)


def _migrate(request: fit.Request, out: Path, checkpoint: str | None, words: list[str]) -> None:
    from bridge.faces.v19.command import locating_errors
    from bridge.migration.migrating import migrate
    from bridge.migration.project import open_project

    for name in vars(request.flags).keys() & {"out", "checkpoint"}:
        raise BridgeError(f"write --{name} in full")
    trainer: dict[str, Any] = {}
    for name, value in request.trainer:
        add_option(trainer, name, value)
    request.command.settle(request.config, request.flags, request.overrides)
    with locating_errors(request.config):
        request.command.preflight(request.config)
        project = open_project(request.release, request.config, trainer)
        outcome = migrate(project, out, checkpoint, words)
    if outcome.draft.is_hosted:
        parts = "; ".join(it.what for it in outcome.draft.obstacles)
        print(f"Wrote {out}. It keeps its Catalyst runner, through bridge.compat, for: {parts}.")
    else:
        rest = "with a few names from bridge.compat" if outcome.needs_bridge else "free of bridge"
        print(f"Wrote {out}: a plain Lightning project, {rest}.")
    print(f"Read {out / 'MIGRATION.md'}. To train, there: {outcome.run_command}")
    print(f"To compare the two, here: {outcome.verify_command}")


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
        "project and builds its datasets, trains nothing, and changes none of its files.",
    )
    fit.add_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--checkpoint", metavar="OLD.pth", help="convert this one to a .ckpt too")
    return parser
