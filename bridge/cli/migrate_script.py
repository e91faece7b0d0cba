"""`bridge migrate` for a script or a notebook."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from bridge.base.secrets import options_in
from bridge.cli.options import Parser, install_release, take_value
from bridge.compat.detection import detect_scripts
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.verification.projects import RunnableProject
from bridge.verification.scripts.projects import SUFFIXES, legacy_script, script_projects

_TRUST = "--trust-checkpoints"
_LOOK = "`migrate --unchecked` writes it all the same. Mend it there, and run `verify`."
_DIFFERED = "rewritten, the script did not train the same"


def main(words: list[str], arguments: list[str], out: Path, parser: Parser) -> None:
    """`words` are those before `--`, without `--out`."""
    scripts: list[Path] = []
    options: list[str] = []
    rest = [word for word in words if word != "--unchecked"]
    while rest:
        word = rest.pop(0)
        if word.partition("=")[0] == "--catalyst":
            options += take_value(word, rest)
        elif word in (_TRUST, "--no-trust-checkpoints"):
            options.append(word)
        elif scripts or not word.lower().endswith(SUFFIXES):
            parser.error(f"`{word}` is no option for a script: the script's own follow `--`")
        else:
            scripts.append(Path(word))
    legacy = legacy_script(scripts[0], options, arguments)
    _refuse_paths_that_would_move(arguments, out)
    with trusting_checkpoints(_TRUST in options):
        _migrate(legacy, scripts[0], out, options, arguments, "--unchecked" not in words)


def _refuse_paths_that_would_move(arguments: list[str], out: Path) -> None:
    """The new script gets the same arguments in another folder."""
    for _, text in options_in(arguments):
        is_outside = text.startswith("../") and os.path.exists(text)
        if is_outside and Path(text).resolve() != (out / text).resolve():
            raise BridgeError(
                f"from {out}, the argument `{text}` would lead somewhere else",
                fix="give it as an absolute path, or choose an --out beside this folder",
            )


def _migrate(
    legacy: RunnableProject,
    script: Path,
    out: Path,
    options: list[str],
    arguments: list[str],
    checks: bool,
    refusal: str | None = None,
) -> None:
    from bridge.migration.draft import Obstacle
    from bridge.migration.links import Placement, place_data
    from bridge.migration.scripts.report import Order
    from bridge.migration.writing import write_project
    from bridge.verification.accesses import observe
    from bridge.verification.scratch.processes import call_confined
    from bridge.verification.verifying import brief_difference

    order = Order(script, out, options, arguments)
    read = partial(_read, order, legacy.command, refusal)
    try:
        contents = call_confined(partial(read, legacy.earlier_runs, None))
    except BridgeError:
        if not legacy.earlier_runs:
            raise
        contents = call_confined(partial(read, [], None))  # it may start from their weights
    placement, existed = Placement(), out.exists()
    if contents.data:
        print("Running the old project briefly, to see which data it writes.", flush=True)
        placement = place_data(contents.data, observe(legacy))
    write_project(contents, placement, out)
    if contents.is_free and checks:
        print("Running both briefly, to see that they train the same.", flush=True)
        try:
            difference = brief_difference(*script_projects(script, out, options, arguments))
        except BaseException:
            _clear(out, existed)
            raise
        if difference:
            _clear(out, existed)
            if contents.has_rewrites:
                return _migrate(legacy, script, out, options, arguments, checks, _DIFFERED)
            what, place = difference
            obstacle = Obstacle(what, _LOOK, place or contents.trainings)
            contents = call_confined(partial(read, [], [obstacle]))
            write_project(contents, placement, out)
    print(contents.summary)


def _clear(out: Path, existed: bool) -> None:
    """It was new or empty."""
    for entry in list(out.iterdir()) if existed else [out]:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _read(
    order: Any,
    command: list[str],
    refusal: str | None,
    hidden: list[Path],
    obstacles: Any,
    redirection: Any,
) -> Any:
    """In a process of its own, since it runs the script. With `obstacles` it only copies it."""
    from bridge.migration.scripts.migrating import ScriptMigration

    own = command[: len(command) - len(order.arguments)]
    named = own[own.index("--catalyst") + 1] if "--catalyst" in own else None
    migration = ScriptMigration(
        order, install_release(named, lambda: detect_scripts([order.script]))
    )
    return (
        migration.hosted(obstacles)
        if obstacles
        else migration.free_or_hosted(redirection, hidden, refusal)
    )
