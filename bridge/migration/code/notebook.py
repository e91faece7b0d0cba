"""A notebook's code cells as the text of one module, and that text as the notebook again.

In the text, a statement `__cell__(n)` starts each cell, and `__magic__(n)` stands for what is not
Python. A rule must leave both in place, and otherwise needs to know nothing of notebooks.
"""

import ast
import copy
import json
import keyword
import re
import textwrap
import warnings
from pathlib import Path

from bridge.checking.notebooks import MAGIC, is_another_language, parse_notebook
from bridge.config.text import decode

_CELL = re.compile(r"^__cell__\((\d+)\)\n", re.MULTILINE)
_MASK = re.compile(r"__magic__\((\d+)[\w, ]*\)(; )?")
_TARGETS = re.compile(r"[\w, ]+=\s*(?=[!%])")
_TIMED = re.compile(r"%time[ \t]+")
_READS_NAMES = re.compile(r"^%%?(?:time|prun|debug)[\s\S]*|\{[^{}]*\}|\$\w+")
_IMPORT = re.compile(r"^(import|from) ", re.MULTILINE)
_PIP = re.compile(r"^[^#\n]*\bpip3?\b.* install\b(?:.*\\\n)*.*", re.MULTILINE)
_NAME = r"(?:catalyst(?:-lightning-bridge)?(?![\w.-])|git\+\S*/catalyst\b)"
_CATALYST = re.compile(rf"""[ \t]+(?:(["']){_NAME}.*?\1|{_NAME}[^\s"';&|]*)""", re.IGNORECASE)


class Notebook:
    def __init__(self, path: Path, content: bytes) -> None:
        self._document, codes = parse_notebook(decode(content), path)
        self._codes = {number: code.replace("\r\n", "\n") for number, code in codes.items()}
        self.magics: list[str] = []
        """The lines and the whole cells that are not Python."""
        self._masked = {number: self._as_python(code) for number, code in self._codes.items()}
        self.text = "".join(f"__cell__({n})\n{code}\n" for n, code in self._masked.items())

    def saved(self, text: str) -> bytes:
        """With this text as its code, and without outputs."""
        document, codes = copy.deepcopy(self._document), self._cells_of(text)
        for number, masked in self._masked.items():
            code = codes.get(number, "")
            code = self._codes[number] if code == masked else self._unmasked(code.strip("\n"))
            for command in self.magics:
                code = code.replace(command, _PIP.sub(_with_requirements, command))
            cell = document["cells"][number - 1]
            cell.update(source=re.findall(r".*\n|.+", code), outputs=[], execution_count=None)
            if masked.strip() and not code.strip():
                document["cells"][number - 1] = None
        document["cells"] = [cell for cell in document["cells"] if cell is not None]
        text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"
        return text.encode(errors="backslashreplace")  # a lone surrogate stays JSON's escape

    def locate(self, text: str, line: int) -> tuple[int | None, int]:
        """The cell that holds a line of the text, and the line's number in it."""
        above = "\n".join(text.split("\n")[:line]) + "\n"
        starts = list(_CELL.finditer(above))
        if not starts:
            return None, line
        return int(starts[-1][1]), self._unmasked(above[starts[-1].end() :]).count("\n")

    def lines_beside_python(self) -> list[tuple[int, int, str]]:
        """Each line of a magic or of a cell that is not Python, after its cell and its number."""
        return [
            (number, index, line)
            for number, code in self._codes.items()
            for index, line in enumerate(code.split("\n"), 1)
            if line.strip() not in map(str.strip, self._masked[number].split("\n"))
        ]

    def _as_python(self, code: str) -> str:
        if not is_another_language(code):
            if _is_python(code):
                return code
            if _is_python(masked := textwrap.dedent(MAGIC.sub(self._mask_line, code))):
                return masked
        return self._mask(code)

    def _mask_line(self, match: re.Match[str]) -> str:
        indent, magic = match[1], match[0].removeprefix(match[1])
        targets = found[0] if (found := _TARGETS.match(magic)) else ""
        timed = _TIMED.match(magic, len(targets))
        if timed and _is_python(f"pass; {(statement := targets + magic[timed.end() :])}"):
            return f"{indent}{self._mask(timed[0])}; {statement}"
        return indent + targets + self._mask(magic.removeprefix(targets))

    def _mask(self, magic: str) -> str:
        """The names that it may read are arguments, so that their imports count as used."""
        words = re.findall(r"(?<![\w.%])[A-Za-z_]\w*", " ".join(_READS_NAMES.findall(magic)))
        names = [word for word in words if not keyword.iskeyword(word)]
        self.magics.append(magic)
        return f"__magic__({', '.join([str(len(self.magics) - 1), *names])})"

    def _unmasked(self, code: str) -> str:
        def restore(mask: re.Match[str]) -> str:
            magic = self.magics[int(mask[1])]
            return "" if _TIMED.fullmatch(magic) and not mask[2] else magic

        return _MASK.sub(restore, code)

    def _cells_of(self, text: str) -> dict[int, str]:
        """Imports that a rule has put above the first cell join the notebook's first ones."""
        above, *pieces = _CELL.split(text)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        codes = {int(number): code.removesuffix("\n") for number, code in pairs}
        if above.strip() and codes:
            first = next((n for n, code in codes.items() if _IMPORT.search(code)), min(codes))
            at = found.start() if (found := _IMPORT.search(codes[first])) else 0
            codes[first] = f"{codes[first][:at]}{above.strip()}\n{codes[first][at:]}"
        return codes


def _is_python(code: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(f"{code}\npass")
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _with_requirements(command: re.Match[str]) -> str:
    """The project's requirements take the place of Catalyst in a `pip install`."""
    return _CATALYST.sub("", _CATALYST.sub(" -r requirements.txt", command[0], count=1))
