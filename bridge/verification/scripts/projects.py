"""A script or a notebook, and its port, as two projects to run."""

import ast
import itertools
import os
import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bridge.compat.detection.code import read_project
from bridge.errors import BridgeError
from bridge.runtime.continuing.manifest import FOLDER, NAME
from bridge.verification.projects import LEGACY, MIGRATED, RunnableProject
from bridge.verification.scripts.notebooks import read_notebook

SUFFIXES = (".py", ".ipynb")

_ON_ONE_DEVICE = ("--trainer.devices=1", "--trainer.num_nodes=1")
_STEPWISE = re.compile(r"\bbridge\.stepwise\b|from bridge import .*\bstepwise\b")
_RUN_FOLDERS = {FOLDER, "checkpoints", "lightning_logs", "ckpt", "log"}
_SIGNS_OF_A_RUN = (
    f"{FOLDER}/{NAME}",
    "checkpoints/_metrics.json",
    "checkpoints/*.storage.json",
    "checkpoints/*.ckpt",
    "lightning_logs/version_*",
    "log/events.out.tfevents*",
)
_DEEPEST, _MOST_ENTRIES = 4, 200


def script_projects(
    script: Path, against: Path, options: list[str], arguments: list[str]
) -> tuple[RunnableProject, RunnableProject]:
    """`options` are those of `bridge run`, and `arguments` the script's own."""
    legacy = legacy_script(script, options, arguments)
    migrated = _project(MIGRATED, _port_of(script, against), against.resolve(), arguments)
    return legacy, replace(migrated, counts_steps=legacy.counts_steps)


def legacy_script(script: Path, options: list[str], arguments: list[str]) -> RunnableProject:
    if not script.is_file():
        raise BridgeError("there is no such file", where=script)
    legacy = _project(LEGACY, script, Path.cwd(), arguments)
    if legacy.notebook_code is not None and "--catalyst" not in options:
        release = read_notebook(script).pinned_release
        options = [*options, "--catalyst", release] if release else options
    command = ["-m", "bridge", "run", *options, *_ON_ONE_DEVICE, *legacy.command]
    sources = [legacy.notebook_code or "", *map(ast.unparse, read_project([script]).values())]
    counts_steps = any(map(_STEPWISE.search, sources))
    return replace(legacy, command=command, counts_steps=counts_steps)


def _port_of(script: Path, against: Path) -> Path:
    """At the same place in its project, or else at the top."""
    if not against.is_dir():
        raise BridgeError(f"`{against}` is not a folder", fix="name the folder of the port")
    inside = Path(os.path.relpath(script))
    places = [inside] * (".." not in inside.parts) + [Path(script.name)]
    found = [against / place for place in places if (against / place).is_file()]
    if not found:
        fix = "the port's entry point is the file with the script's name"
        raise BridgeError(f"`{against}` has no {script.name}", fix=fix)
    others = [port for port in found if not port.samefile(script)]
    if not others:
        raise BridgeError(f"`{found[0]}` is the script itself", fix="name the folder of the port")
    return others[0]


def _project(name: str, file: Path, folder: Path, arguments: list[str]) -> RunnableProject:
    script, code, notes = file.parent.resolve() / file.name, None, []
    if file.suffix.lower() == ".ipynb":
        notebook = read_notebook(file)
        # Jupyter starts a kernel in the notebook's folder.
        script, folder, code = Path(f"{script}.py"), script.parent, notebook.code
        if notebook.left_out:
            lines = "; ".join(textwrap.shorten(line, 60) for line in notebook.left_out)
            notes.append(f"left out of the {name} notebook: {lines}")
    command = [os.path.relpath(script, folder), *arguments]
    runs = list(_earlier_runs(folder, [folder, script]))
    return RunnableProject(name, folder, command, [], [], script, code, runs, notes=notes)


def _earlier_runs(folder: Path, needed: list[Path], depth: int = 0) -> Iterator[Path]:
    """Log folders, for which a script might skip a fold, or refuse to train."""
    try:
        entries = list(itertools.islice(folder.iterdir(), _MOST_ENTRIES + 1))
    except OSError:
        return
    is_run = any(any(folder.glob(sign)) for sign in _SIGNS_OF_A_RUN)
    holds_code = any(entry.suffix in SUFFIXES for entry in entries)
    if is_run and not (holds_code or any(path.is_relative_to(folder) for path in needed)):
        yield folder
    elif depth < _DEEPEST and len(entries) <= _MOST_ENTRIES and not _is_foreign(folder, depth):
        for entry in filter(os.path.isdir, sorted(entries)):
            if is_run and entry.name in _RUN_FOLDERS:
                yield entry
            else:
                yield from _earlier_runs(entry, needed, depth + 1)


def _is_foreign(folder: Path, depth: int) -> bool:
    return depth > 0 and (folder.name.startswith(".") or (folder / "pyvenv.cfg").exists())


def unreached_trainings(project: RunnableProject, reached: Collection[int]) -> Iterator[str]:
    """The calls such as `runner.train(model=...)` in the script from which no Trainer ran."""
    if project.script is None:
        return
    if project.notebook_code is not None:
        trees = [ast.parse(project.notebook_code)]
    else:
        trees = list(read_project([project.script]).values())[:1]
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Call(ast.Attribute(attr="train"), arguments, keywords):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                named = [keyword for keyword in keywords if keyword.arg != "mode"]
                if (named or len(arguments) > 1) and not set(lines) & set(reached):
                    where = "" if project.notebook_code else f" in line {node.lineno}"
                    yield f"`{ast.unparse(node.func)}`{where}"
