"""Notebooks: one that `bridge run` is given, and a live one after `%load_ext bridge`."""

import ast
import atexit
import contextlib
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge import releases
from bridge.base.environment import with_variables
from bridge.base.extras import require
from bridge.checking.notebooks import parse_notebook
from bridge.cli import children
from bridge.compat import choosing
from bridge.compat.detection import Detection, decide
from bridge.compat.detection.code import (
    clues_beside,
    clues_in_code,
    files_of,
    pins_in_code,
    read_project,
)
from bridge.compat.detection.pins import find_pins, is_exact, pins_in_cells
from bridge.compat.detection.usage import ANYTHING, Usage, usage_of
from bridge.config.reading import read_text
from bridge.errors import BridgeError
from bridge.notices import printing_notices
from bridge.runtime.coordination import random_state
from bridge.settings import run_settings

# IPython would turn the code after these into a string.
_TIMING = re.compile(r"^%%(?:time|capture|prun)\b.*|^([ \t]*(?:[\w., ]+=[ \t]*)?)%time[ \t]+", re.M)


def detect(path: Path) -> Detection:
    return _detect(path, parse_notebook(read_text(path), path)[1])


def run(path: Path, release: releases.Release) -> None:
    """In the notebook's folder, as Jupyter does. No state is kept, since no file has its code."""
    cells = parse_notebook(read_text(path), path)[1]
    require("IPython", "a notebook")
    from bridge.cli.headless import run_cells

    with (
        run_settings.using(saves_progress=False),
        children.preferring_this_python(),
        children.keeping_real_catalyst_out(release),
        with_variables(MPLBACKEND="Agg"),  # or `plt.show()` waits for someone to close its window
    ):
        os.chdir(path.parent)
        run_cells(path, cells)


def serve_kernel(shell: Any) -> None:
    """Until the kernel ends. The release is the installed, the enabled or the pinned one."""
    cells = dict(enumerate(shell.history_manager.input_hist_raw))
    try:
        release = choosing.named() or choosing.install_detected(
            lambda: _detect(Path("notebook"), cells, ANYTHING)
        )
    except BridgeError as error:
        error.fix = 'first name the release, as in `import bridge; bridge.install("20.12")`'
        raise
    random_state.enter_script()
    until_exit = contextlib.ExitStack()
    atexit.register(until_exit.close)
    until_exit.enter_context(printing_notices())
    until_exit.enter_context(children.serving_children())
    until_exit.enter_context(children.keeping_real_catalyst_out(release))


def _detect(path: Path, cells: Mapping[int, str], usage: Usage | None = None) -> Detection:
    tree = ast.Module([node for cell in cells.values() for node in _statements(cell)], [])
    imported = (
        file
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        for file in files_of(f"{getattr(node, 'module', '') or ''}.{alias.name}", [path.parent])
    )
    modules = {path: tree, **read_project(imported)}
    around = [*pins_in_cells(cells, path), *find_pins([path.parent, Path.cwd()])]
    pins = list(pins_in_code(modules))[:1] or around
    beside = () if is_exact(pins) else clues_beside(path.parent)
    return decide(pins, clues_in_code(modules), usage or usage_of(modules), siblings=beside)


def _statements(cell: str) -> list[ast.stmt]:
    transformers = require("IPython.core.inputtransformer2", "a notebook").TransformerManager()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(transformers.transform_cell(_TIMING.sub(r"\1", cell))).body
    except SyntaxError:  # it is reported when the cell's turn comes
        return []
