"""The data files that the config and the copied code name, at their places in the new project."""

import ast
import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from bridge.errors import BridgeError
from bridge.migration.code.layout import Layout, is_clutter, is_environment, is_log_folder
from bridge.migration.code.source import Source

LARGEST_COPY = 2**20
_SOURCE_SUFFIXES = (".py", ".pyi", ".ipynb")
_LINTER_CONFIGS = ("pyproject.toml", "ruff.toml")  # would overrule the new project's
_LOG_PARTS = ("checkpoints", "code", "configs")
_BLANK = re.compile(r"\{[^{}]*\}|%[0-9.]*[sdif]")


class Data:
    """Small files are copied. Larger ones and folders may be linked."""

    def __init__(self, layout: Layout, code: Collection[Path]) -> None:
        self._layout = layout
        self._found: dict[PurePosixPath, Path] = {}
        self._code_places = {place for file in code if (place := layout.place(file))}
        self._folders_with_code = {parent for file in code for parent in file.resolve().parents}
        self._places_with_code = {parent for place in self._code_places for parent in place.parents}
        if layout.expdir is not None and (home := layout.place(layout.expdir)):
            self._add_children(layout.expdir, home)

    def add_texts(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._add_named(text, self._layout.root, PurePosixPath())

    def add_literals(self, source: Source) -> None:
        bases = [(self._layout.root, PurePosixPath()), *self._ancestors(source.path)]
        keys = set(_keys(source))
        for text, is_key in sorted({(text, node in keys) for node, text in _literals(source)}):
            # A batch's key often shares its name with some folder beside the code.
            for folder, place in dict.fromkeys(bases[:1] if is_key else bases):
                self._add_named(text, folder, place)
        for magic in source.notebook.magics if source.notebook else ():
            self.add_texts(word.strip("\"'") for word in magic.split()[1:])

    def split(self) -> tuple[dict[str, bytes], dict[str, Path]]:
        """The files to write, and what may be linked. Nothing is put inside a link."""
        files, links = {}, {}
        for place, path in sorted(self._found.items()):
            if any(folder in self._found for folder in place.parents):
                continue
            if path.is_file() and path.stat().st_size <= LARGEST_COPY:
                files[str(place)] = read_bytes(path)
            else:
                links[str(place)] = path
        return files, links

    def _ancestors(self, file: Path) -> Iterator[tuple[Path, PurePosixPath]]:
        home = self._layout.place(file)
        for folder, place in zip(file.parents, home.parents if home else (), strict=False):
            if place.parts or not self._layout.expdir_holds_root:
                yield folder, place

    def _add_named(self, text: str, folder: Path, place: PurePosixPath) -> None:
        if not text.strip() or len(text) > 1024 or re.search(r"[\0\n]", text) or text[0] == "/":
            return
        for name in _matches(text, folder):
            target = PurePosixPath(posixpath.normpath(place / name))
            is_only_dots = not name.strip("./")
            if target.parts and target.parts[0] != ".." and not is_only_dots:
                self._add(Path(os.path.abspath(folder / name)), target, is_named=True)

    def _add(self, path: Path, place: PurePosixPath, *, is_named: bool) -> None:
        if place in self._code_places or path.suffix in _SOURCE_SUFFIXES:
            return
        if os.path.isfile(path):
            if place not in self._places_with_code:
                self._found.setdefault(place, path)
        elif os.path.isdir(path) and not self._is_barred(path):
            children = _children(path)
            has_code = path.resolve() in self._folders_with_code or place in self._places_with_code
            has_scripts = not is_named and any(
                child.suffix in _SOURCE_SUFFIXES for child in children
            )
            if (
                has_code
                or has_scripts
                or any(child.is_dir() and is_log_folder(child) for child in children)
            ):
                self._add_children(path, place)
            elif is_named or not all(map(is_clutter, children)):
                self._found.setdefault(place, path)

    def _add_children(self, folder: Path, place: PurePosixPath) -> None:
        for child in _children(folder):
            is_loop = child.is_symlink() and folder.resolve().is_relative_to(
                os.path.realpath(child)
            )
            if not (is_clutter(child) or is_loop or child.name in _LINTER_CONFIGS):
                self._add(child, place / child.name, is_named=False)

    def _is_barred(self, folder: Path) -> bool:
        """The root, and folders that a new run must not write into."""
        root = self._layout.root
        if root.resolve().is_relative_to(folder.resolve()) or folder.name in (
            ".git",
            "__pycache__",
        ):
            return True
        if folder.resolve() in self._folders_with_code:
            return False
        is_part_of_logs = folder.name in _LOG_PARTS and folder.parent != root
        owner = folder.parent if is_part_of_logs else folder
        return is_environment(folder) or is_log_folder(folder) or is_log_folder(owner)


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise BridgeError(f"cannot read this file: {error.strerror}", where=file) from None


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _matches(text: str, folder: Path) -> list[str]:
    """The path itself; for `images/*.png` its folder, and for `fold{}.csv` the files that fit."""
    if os.path.exists(folder / text):
        return [text]
    pattern = _BLANK.sub("*", text)
    fixed, star, _ = pattern.partition("*")
    if star and "/" in fixed:
        return [posixpath.dirname(fixed)]
    if star and "/" not in pattern and (fixed or text[0] == "*") and re.search(r"\.\w+$", pattern):
        return glob.glob(pattern, root_dir=folder)
    return []


def _keys(source: Source) -> Iterator[ast.AST | None]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Dict):
            yield from node.keys
        elif isinstance(node, ast.Subscript):
            yield node.slice


def _literals(source: Source) -> Iterator[tuple[ast.AST, str]]:
    """An f-string has `{}` for its fields. What is appended to a folder loses its first slash."""
    pairs = (
        (outer, node) for outer in ast.walk(source.tree) for node in ast.iter_child_nodes(outer)
    )
    for parent, node in pairs:
        if isinstance(node, ast.JoinedStr):
            pieces = (
                str(piece.value) if isinstance(piece, ast.Constant) else "{}"
                for piece in node.values
            )
            yield node, "".join(pieces).removeprefix("{}/")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
                yield node, node.value.lstrip("/") if node is parent.right else node.value
                yield node, node.value + "{}"
            elif not isinstance(parent, ast.JoinedStr):
                yield node, re.sub(r"^(\{\w*\}|%s)/", "", node.value)
