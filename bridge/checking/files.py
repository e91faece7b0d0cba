"""The files under check, each read once, and which of them import which."""

import ast
import functools
import itertools
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from bridge.checking.configs import cannot_run_alone
from bridge.checking.findings import Finding, Place
from bridge.checking.reading import find_files, holds_sections, read, read_together
from bridge.checking.sources import Source
from bridge.compat.detection.code import files_of
from bridge.config.config import Config


class Files:
    """It grows as imports lead to modules that were not among the paths."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.configs: list[Config] = []
        self.findings: list[Finding] = []
        self._read: dict[str, Source | None] = {}
        self._real_path = functools.cache(_real_path)
        self._imported = functools.cache(self._imported_by)
        self.is_own = functools.cache(self._is_own)
        self._named = {self._real_path(path) for path in paths}
        if together := read_together(paths):
            self.configs.append(together[0])
            self.findings += together[1]
            self._read |= dict.fromkeys(map(os.path.realpath, together[0].paths))
        for path in paths:
            files = find_files(path)
            for file in files:
                self._add(file, is_needed=file in paths)
            if not files:
                cause = "there is no config, Python file or notebook here"
                fix = "name the project's folder"
                self.findings.append(
                    Finding(Place(str(path)), "warning", "nothing-to-check", cause, fix)
                )
        self.reach([path for path in paths if path.suffix == ".py"])

    def __len__(self) -> int:
        return len(self._read)

    @property
    def sources(self) -> list[Source]:
        return list(filter(None, self._read.values()))

    @property
    def paths(self) -> list[Path]:
        return [Path(path) for path in self._read]

    @functools.cached_property
    def has_partial_configs(self) -> bool:
        """Whether some file is to be merged into a config, and so may fill in what that lacks."""
        others = (one.place.file for one in self.findings if one.code == "not-a-config")
        has_part = len(self.configs) > 1 and any(map(cannot_run_alone, self.configs))
        return has_part or any(map(holds_sections, map(Path, others)))

    def is_named(self, source: Source) -> bool:
        return self._real_path(source.path) in self._named

    def homes(self, source: Source, name: str) -> list[Path]:
        """The folders in which an import of the file would find a module of the project."""
        if level := len(name) - len(name.lstrip(".")):
            return [source.path.parent.joinpath(*[".."] * (level - 1))]
        top, package = name.partition(".")[0], _own_package(source.path)
        folders = [package.parent if package else source.path.parent, Path()]
        found = [folder for folder in folders if _has_module(folder, top)]
        # An expdir is on the path itself, so its modules may hide those above it.
        inner = [source.path.parent, package] if found and package else []
        return found + [folder for folder in inner if _has_module(folder, top)]

    def _is_own(self, name: str, importer: Path) -> bool:
        """Whether a top-level module may be the project's. A file does not import itself."""
        package, own_file = _own_package(importer), os.path.realpath(importer)
        near = [Path(), *self._path_entries, *([package, package.parent] if package else [])]
        above = list(importer.resolve().parents)[:3]
        # A plain folder beside the project, such as a library's clone, cannot be imported.
        near += [one for one in above if one not in Path.cwd().parents or str(one) in sys.path]
        others = (one for one in {*near, *above} if _real_path(one / f"{name}.py") != own_file)
        return (
            any(_has_module(folder, name) for folder in others)
            or any(any((folder / name).glob("*.py")) for folder in near)
            or (self.edits_path and name in self._parts)
        )

    @functools.cached_property
    def edits_path(self) -> bool:
        used = (name for source in self.sources for _, name in source.references())
        return any(name.startswith("sys.path") for name in used)

    @functools.cached_property
    def _path_entries(self) -> list[Path]:
        """The scripts' folders, and those that the code adds to `sys.path` by name."""
        folders = [script.path.parent for script in self.scripts()]
        for source in self.sources:
            for call in source.calls:
                if source.resolve(call.func).startswith("sys.path."):
                    named = [getattr(value, "value", None) for value in call.args]
                    texts = [text for text in named if isinstance(text, str)]
                    folders += [base / text for text in texts for base in _roots_of([source.path])]
        return list(dict.fromkeys(filter(os.path.isdir, folders)))

    @functools.cached_property
    def _parts(self) -> set[str]:
        return {part for source in self.sources for part in source.path.with_suffix("").parts}

    def unreadable_among_imports(self, needed: Collection[Source]) -> set[str]:
        """The files that these sources are sure to import, and that do not parse."""
        roots = _roots_of([source.path for source in needed])
        paths = (path for source in needed for path in _candidates(source, roots, _sure(source)))
        return {
            real for path in paths if (real := self._real_path(path)) and not self.source_at(path)
        }

    def certainly_imported(self, entries: Sequence[Source]) -> set[Source]:
        """The entries, and what they import in no branch and no function."""
        found = list(dict.fromkeys(entries))
        roots, seen = _roots_of([source.path for source in found]), set(found)
        for source in found:
            paths = _candidates(source, roots, _sure(source))
            new = set(filter(None, map(self.source_at, paths))) - seen
            found += new
            seen |= new
        return seen

    def source_at(self, file: Path) -> Source | None:
        return self._read.get(self._real_path(file) or "")

    def scripts(self) -> list[Source]:
        """What nothing imports, and is either named or does something when it is run."""
        found = (source for source in self.unimported() if source.path.name != "__init__.py")
        return [source for source in found if _runs(source) or self.is_named(source)]

    def packages(self) -> list[Source]:
        """The `__init__.py` of each package that could be given as --expdir."""
        found = [source for source in self.sources if source.path.name == "__init__.py"]
        inner = {source for package in found for source in self.reach([package.path])[1:]}
        outer = (source for source in found if source not in inner)
        return [
            source
            for source in outer
            if any(reached.uses_catalyst for reached in self.reach([source.path]))
        ]

    def unimported(self) -> list[Source]:
        sources = self.sources
        imported = {
            imported
            for source in sources
            for imported in self._imported(source, _roots_of([source.path]))
            if imported is not source
        }
        return [source for source in sources if source not in imported]

    def reach(self, entries: Sequence[Path]) -> list[Source]:
        """Those of the entries that exist, and the project's modules that they import."""
        files = [entry for entry in entries if self._real_path(entry)]
        roots = _roots_of(files)
        found = list(dict.fromkeys(filter(None, map(self._add, files))))
        seen = set(found)
        for source in found:
            new = [imported for imported in self._imported(source, roots) if imported not in seen]
            found += new
            seen.update(new)
        return found

    def _imported_by(self, source: Source, roots: tuple[Path, ...]) -> list[Source]:
        names = [name for _, name, _, _ in source.imports]
        files = filter(self._real_path, _candidates(source, roots, names))
        return list(dict.fromkeys(filter(None, map(self._add, files))))

    def _add(self, file: Path, is_needed: bool = False) -> Source | None:
        key = self._real_path(file) or str(file)
        if key not in self._read:
            self._read[key] = None
            for result in read(Path(os.path.normpath(file)), is_needed):
                if isinstance(result, Source):
                    self._read[key] = result
                elif isinstance(result, Config):
                    self.configs.append(result)
                else:
                    self.findings.append(result)
        return self._read[key]


def _sure(source: Source) -> list[str]:
    return [name for node, name, _, _ in source.imports if source.always_runs(node)]


def _real_path(file: Path) -> str | None:
    return os.path.realpath(file) if os.path.isfile(file) else None


def _roots_of(files: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys([*(file.parent for file in files), Path()]))


def _own_package(file: Path) -> Path | None:
    """The outermost one around a file, which the file may import by its full name."""
    packages = list(itertools.takewhile(_is_package, file.parents))
    return packages[-1] if packages else None


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _has_module(folder: Path, name: str) -> bool:
    """A plain folder, such as the logs in `wandb`, hides no library."""
    return os.path.isfile(folder / f"{name}.py") or _is_package(folder / name)


def _candidates(source: Source, roots: Sequence[Path], names: Sequence[str]) -> Iterator[Path]:
    package = _own_package(source.path)
    for name in dict.fromkeys(names):
        module = name.lstrip(".")
        level = len(name) - len(module)
        top = module.partition(".")[0]
        if level:
            yield from files_of(module, [source.path.parent.joinpath(*[".."] * (level - 1))])
        elif top not in ("catalyst", "bridge"):
            near = [
                root
                for root in roots
                if os.path.isdir(root / top) or os.path.isfile(root / f"{top}.py")
            ]
            near += [package.parent] if package and package.name == top else []
            yield from files_of(module, near)


def _runs(source: Source) -> bool:
    """A call or a loop at the top, or a test of `__name__`, is no mere definition."""
    for node in source.tree.body:
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            return True
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if is_call or isinstance(node, ast.For):
            return True
    return source.path.suffix.lower() == ".ipynb"
