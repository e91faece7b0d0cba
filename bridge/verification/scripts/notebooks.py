"""A notebook as the script that its code cells make, which needs no kernel."""

import ast
import json
import re
import textwrap
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from bridge.config.reading import read_text
from bridge.errors import BridgeError

_TIMING_CELL = re.compile(r"\s*%%(time|capture|prun)\b.*")
_TIMING_LINE = re.compile(r"^([ \t]*(?:[\w., ]+=[ \t]*)?)%time[ \t]+")
_NOT_PYTHON = re.compile(r"([ \t]*)(([\w., ]+=[ \t]*)?[!%].*|\?.*|[\w.]+\?\??\s*)")
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)
_PIN = re.compile(r"\binstall\b.*(?<![\w./-])catalyst(?:\[[^\]]*\])?==(\d[\w.]*)")
_KERNELS_NAMES = "display = print"


@dataclass
class Notebook:
    code: str = ""
    left_out: list[str] = field(default_factory=list)
    """The magics and shell commands."""

    @property
    def pinned_release(self) -> str | None:
        """As in `!pip install catalyst==20.12`."""
        return next((found[1] for line in self.left_out if (found := _PIN.search(line))), None)


def read_notebook(path: Path) -> Notebook:
    try:
        cells = json.loads(read_text(path))["cells"]
        numbered = enumerate(cells, 1)
        codes = {n: "".join(cell["source"]) for n, cell in numbered if cell["cell_type"] == "code"}
    except (ValueError, LookupError, TypeError, RecursionError):
        fix = "save it again from Jupyter"
        raise BridgeError("this is not a notebook of format 4", where=path, fix=fix) from None
    notebook, parts = Notebook(), []
    for number, cell in codes.items():
        try:
            parts.append(f"# cell {number}\n{_as_python(cell, notebook.left_out)}\n")
        except SyntaxError as error:
            where = f"{path}:cell {number}:{error.lineno or 1}"
            raise BridgeError(f"this is not valid Python: {error.msg}", where=where) from None
    code = "\n".join(parts)
    notebook.code = "\n".join([*_FUTURE.findall(code), _KERNELS_NAMES, _FUTURE.sub("", code)])
    return notebook


def _as_python(cell: str, left_out: list[str]) -> str:
    """Only a line at which Python stops is taken for IPython's, so text in a string stays."""
    if timing := _TIMING_CELL.match(cell):
        cell = cell[timing.end() :]
    elif cell.lstrip().startswith("%%"):
        left_out.append(" ".join(cell.split()))
        return ""
    lines = textwrap.dedent(cell.replace("\r\n", "\n")).split("\n")
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(code := "\n".join(lines))
            return code
        except SyntaxError as error:
            if not _mend(lines, min(error.lineno or 1, len(lines)) - 1, left_out):
                raise


def _mend(lines: list[str], index: int, left_out: list[str]) -> bool:
    if (timed := _TIMING_LINE.sub(r"\1", lines[index])) != lines[index]:
        lines[index] = timed
        return True
    if not (found := _NOT_PYTHON.fullmatch(lines[index])):
        return False
    command, lines[index] = found[2], f"{found[1]}{found[3] or ''}[]"  # a command without output
    while command.endswith("\\") and (index := index + 1) < len(lines):
        command, lines[index] = command[:-1] + lines[index].strip(), ""
    left_out.append(command)
    return True
