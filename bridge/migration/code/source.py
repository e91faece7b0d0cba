"""A Python file, or a notebook's code, as LibCST's tree with its metadata."""

import ast
import contextlib
import difflib
import io
import tokenize
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import libcst as cst
from libcst import metadata

from bridge.errors import BridgeError
from bridge.migration.code.notebook import Notebook

_Node = TypeVar("_Node", bound=cst.CSTNode)


class SourceError(BridgeError):
    """A file that Python cannot read."""


@dataclass(eq=False)
class Source:
    """`module` is for rewriting. `tree` is Python's own, which is quicker for what only reads."""

    path: Path
    text: str
    encoding: str = "utf-8"
    notebook: Notebook | None = None
    original: bytes | None = None

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            return cls.of(path, path.read_bytes())
        except OSError as error:
            raise SourceError(f"cannot read this file: {error.strerror}", where=path) from None

    @classmethod
    def of(cls, path: Path, content: bytes) -> "Source":
        if path.suffix.lower() == ".ipynb":
            notebook = Notebook(path, content)
            return cls(path, notebook.text, notebook=notebook)
        try:
            encoding, _ = tokenize.detect_encoding(iter(content.splitlines(True)).__next__)
            source = cls(path, content.decode(encoding), encoding, original=content)
            source.tree = parse_quietly(source.text, str(path))
            return source
        except UnicodeDecodeError as error:
            line, cause = content.count(b"\n", 0, error.start) + 1, f"it is not {error.encoding}"
        except (SyntaxError, ValueError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
        raise SourceError(
            f"the project needs this file, which does not parse: {cause}",
            fix="mend the file, or remove the import of it",
            where=f"{path}:{line}",
        )

    @property
    def content(self) -> bytes:
        if self.notebook:
            return self.notebook.saved(self.text)
        return self.text.encode(self.encoding) if self.original is None else self.original

    @cached_property
    def tree(self) -> ast.Module:
        return parse_quietly(self.text, str(self.path))

    @cached_property
    def module(self) -> cst.Module:
        try:
            module = cst.parse_module(self.text)
        except cst.ParserSyntaxError as error:
            problem = f"LibCST cannot read this file: {error.message}"
            raise SourceError(problem, where=f"{self.path}:{error.raw_line}") from None
        return module.with_changes(has_trailing_newline=self.text.endswith(("\n", "\r")))

    @cached_property
    def parents(self) -> Mapping[cst.CSTNode, Any]:
        with self._within_depth():
            self.module.visit(walk := _Parents())
        return walk.found

    @cached_property
    def scopes(self) -> Mapping[cst.CSTNode, metadata.Scope]:
        return self._resolve(metadata.ScopeProvider)

    @cached_property
    def positions(self) -> Mapping[cst.CSTNode, metadata.CodeRange]:
        return self._resolve(metadata.PositionProvider)

    def find(self, *kinds: type[_Node]) -> list[_Node]:
        return [node for node in self.parents if isinstance(node, kinds)]

    def ancestors(self, node: cst.CSTNode) -> Iterator[Any]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: cst.CSTNode, *kinds: type) -> Any:
        """The nearest node of these kinds that is this one or holds it, or None."""
        outward = (node, *self.ancestors(node))
        return next((outer for outer in outward if isinstance(outer, kinds)), None)

    def statement_of(self, node: cst.CSTNode) -> Any:
        return self.enclosing(node, cst.BaseSmallStatement, cst.BaseCompoundStatement)

    def start(self, node: cst.CSTNode) -> tuple[int, int]:
        return self.positions[node].start.line, self.positions[node].start.column

    def end(self, node: cst.CSTNode) -> tuple[int, int]:
        return self.positions[node].end.line, self.positions[node].end.column

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def rewritten(self, module: cst.Module) -> "Source":
        if module is self.module or (text := module.code) == (before := self.module.code):
            return self
        if before != self.text:
            text = _with_lost_spaces(self.text, before, text)
        return replace(self, text=text, original=None)

    def _resolve(self, provider: Any) -> Any:
        with self._within_depth():
            return self._wrapper.resolve(provider)

    @contextlib.contextmanager
    def _within_depth(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            problem = "an expression here is nested too deeply to be rewritten"
            raise SourceError(problem, fix="split it up", where=self.path) from None

    @cached_property
    def _wrapper(self) -> metadata.MetadataWrapper:
        return metadata.MetadataWrapper(self.module, unsafe_skip_copy=True)


class _Parents(cst.CSTVisitor):
    """What `ParentNodeProvider` gives, in the order of the text and in a third of its time."""

    def __init__(self) -> None:
        self.found: dict[cst.CSTNode, cst.CSTNode] = {}
        self._path: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        if self._path:
            self.found[node] = self._path[-1]
        self._path.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        self._path.pop()


def parse_quietly(code: str, name: str = "<unknown>") -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # old code is full of invalid escapes
        return ast.parse(io.StringIO(code, newline=None).read(), name)


def _with_lost_spaces(*texts: str) -> str:
    """LibCST prints a few spaces otherwise than it read them, as in `except Error :`."""
    written, printed, rewritten = (io.StringIO(text, newline="").readlines() for text in texts)
    if len(written) == len(printed):
        for old, new, size in difflib.SequenceMatcher(
            None, printed, rewritten
        ).get_matching_blocks():
            rewritten[new : new + size] = written[old : old + size]
    return "".join(rewritten)
