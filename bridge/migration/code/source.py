"""A Python file as text and as a tree, and edits that leave the rest of its bytes alone."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bridge.errors import BridgeError

GONE = "\0"
"""Stands for removed lines until the blank lines around them are settled. No source holds it."""

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_NEWLINE = re.compile(r"\r\n|\r|\n")


class SourceError(BridgeError):
    """A file that Python cannot read."""


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


class Source:
    def __init__(self, path: Path, text: str, encoding: str, original: bytes | None = None) -> None:
        self.path = path
        self.text = text
        self.encoding = encoding
        self._original = original
        self.lines: list[str] = _LINE.findall(text)
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = first[0] if (first := _NEWLINE.search(text)) else "\n"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old code is full of invalid escapes
            self.tree = ast.parse(_NEWLINE.sub("\n", text), str(path))
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: it for it in self.nodes for child in ast.iter_child_nodes(it)}

    @classmethod
    def read(cls, path: Path) -> "Source":
        content = b""
        try:
            content = path.read_bytes()
            encoding, _ = tokenize.detect_encoding(iter(content.splitlines(True)).__next__)
            return cls(path, content.decode(encoding), encoding, content)
        except OSError as error:
            raise SourceError(f"cannot read this file: {error.strerror}", where=path) from None
        except UnicodeDecodeError as error:
            line, cause = content.count(b"\n", 0, error.start) + 1, f"it is not {error.encoding}"
        except (SyntaxError, ValueError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
        raise SourceError(
            f"the project imports this file, which does not parse: {cause}",
            fix="mend the file, or remove the import of it",
            where=f"{path}:{line}",
        )

    @property
    def content(self) -> bytes:
        return self.text.encode(self.encoding) if self._original is None else self._original

    @cached_property
    def comments(self) -> dict[int, str]:
        """By line number."""
        tokens = tokenize.generate_tokens(io.StringIO(self.text, newline=None).readline)
        return {it.start[0]: it.string for it in tokens if it.type == tokenize.COMMENT}

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def segment(self, node: ast.AST) -> str:
        return self.text[self.start(node) : self.end(node)]

    def indent(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def replace(self, node: ast.AST, text: str) -> Edit:
        return Edit(self.start(node), self.end(node), text)

    def edited(self, edits: Iterable[Edit]) -> "Source":
        """An edit inside an earlier one's span is dropped."""
        pieces, done, distinct = [], 0, dict.fromkeys(edits)
        for edit in sorted(distinct, key=lambda it: (it.start, it.end > it.start, -it.end)):
            if edit.start >= done:
                pieces += [self.text[done : edit.start], edit.text]
                done = edit.end
        text = _close_gaps("".join([*pieces, self.text[done:]]))
        return self if text == self.text else Source(self.path, text, self.encoding)

    def _offset(self, line: int, utf8_column: int) -> int:
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:utf8_column].decode())


def _close_gaps(text: str) -> str:
    """Of the blank lines above and below removed ones, keep the longer stretch."""
    runs = [
        list(lines)
        for _, lines in itertools.groupby(_LINE.findall(text), lambda it: it.strip() in ("", GONE))
    ]
    kept: list[str] = []
    for run in runs:
        gone = [index for index, line in enumerate(run) if line.strip() == GONE]
        if not gone:
            kept += run
        elif kept and run is not runs[-1]:
            above, below = run[: gone[0]], run[gone[-1] + 1 :]
            opens_block = kept[-1].rstrip().endswith(":")
            kept += above if opens_block or len(above) >= len(below) else below
    return "".join(kept)
