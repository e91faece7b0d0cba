"""The last pass over a new project, which takes and returns its files by their POSIX paths."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import libcst as cst

from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rewriting import move, prune
from bridge.migration.code.rules import installation, version
from bridge.migration.code.served import Served
from bridge.migration.code.source import Source
from bridge.migration.code.tidying import CREDIT
from bridge.migration.code.uses import CompatUse, bridge_uses, first_uses
from bridge.migration.vendoring import library, texts
from bridge.migration.vendoring.extraction import Piece
from bridge.migration.vendoring.symbols import Imported, Symbol
from bridge.migration.vendoring.writing import Package
from bridge.releases import Release

_Files = Mapping[str, bytes]
_ROOT = Path("/")
_STARTS_A_RUN = ("bridge.compat.hosting", "bridge.fit", "bridge.wrap", "bridge.WrappedRunner")
_OLD_CONFIG = re.compile(rb"^(stages|run|runner|engine):", re.MULTILINE)
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}


def vendor(files: _Files, release: Release, package: str) -> dict[str, bytes]:
    """Point each use of bridge's library code at torch's equal, or at a copy under `package`.

    A project that keeps a runner or a callback of bridge's comes back as it is: those know
    bridge's schedulers, samplers and metrics by their classes, and would treat a copy otherwise.
    """
    first = _open(files, release)
    project, served = prune(first.apply(version.rewrite)), first.served
    paths = sorted(set(_paths_in_use(project, files)))
    if any(
        _runs_the_loop(served, path) for path in _paths_in_use(project, files, annotations=False)
    ):
        return dict(files)
    homes, modules = _copy(project, files, paths, package)
    project = move(project, homes.get).apply(partial(texts.rewrite_strings, homes=homes.get))
    result = dict(files)
    for name in _configs(files):
        result[name] = texts.rewrite_yaml(files[name], served, homes.get)
    if not list(_remaining(project, result)):
        project = prune(project.apply(installation.remove))
    for path, source in project.sources.items():
        if source is not first.sources[path]:
            result[_name_of(path)] = source.content
    folder = package.replace(".", "/")
    result |= {f"{folder}/{stem}.py": text.encode() for stem, text in modules.items()}
    return ({f"{folder}/__init__.py": b""} if modules else {}) | result


def remaining_uses(files: _Files, release: Release) -> list[CompatUse]:
    """Where a project still refers to bridge or Catalyst. It is free only if there is nothing."""
    project = _open(
        {name: content for name, content in files.items() if not _is_plain_copy(content)}, release
    )
    uses = list(_remaining(project, files))
    for path, source in project.sources.items() if not uses else ():
        uses += first_uses(source, _name_of(path), bridge_uses(project, source))
    return sorted(uses, key=lambda use: (use.file, use.cell or 0, use.line, use.name))


def added_requirements(files: _Files) -> list[str]:
    """The distributions that the modules which `vendor` wrote import."""
    own = {name.partition("/")[0] for name in files}
    modules = {
        getattr(node, "module", None) or alias.name
        for content in files.values()
        if content.startswith(CREDIT.encode())
        for node in ast.walk(ast.parse(content))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    tops = {module.partition(".")[0] for module in modules} - own - sys.stdlib_module_names
    return sorted((_DISTRIBUTIONS.get(top, top) for top in tops), key=str.lower)


def _open(files: _Files, release: Release) -> CopiedProject:
    sources = {
        _ROOT / name: Source.of(Path(name), content)
        for name, content in sorted(files.items())
        if name.lower().endswith((".py", ".ipynb"))
    }
    for path, source in sources.items():
        source.path = path
    folders = sorted({folder for path in sources for folder in path.parents})

    def locate(name: str, source: Source) -> list[Path]:
        """The search path is not known here, so any folder may be on it."""
        if name in ("bridge", "catalyst", *sys.stdlib_module_names):
            return []
        beside = [] if source.path.parent / "__init__.py" in sources else [source.path.parent]
        return [folder / name for folder in (*beside, _ROOT, *source.path.parents, *folders)]

    return CopiedProject(sources, Served(release), locate)


def _is_plain_copy(content: bytes) -> bool:
    code = content.removeprefix(CREDIT.encode())
    return code != content and not re.search(rb"(import|from).*bridge|bridge\.\w|catalyst", code)


def _name_of(path: Path) -> str:
    return path.relative_to(_ROOT).as_posix()


def _configs(files: _Files) -> list[str]:
    """Without Catalyst's own configs, which came along with the code and are no longer run."""
    return [
        name
        for name, content in sorted(files.items())
        if name.lower().endswith((".yaml", ".yml"))
        if b"bridge." in content or not _OLD_CONFIG.search(content)
    ]


def _uses_in(project: CopiedProject, source: Source) -> list[tuple[cst.CSTNode, str]]:
    spelled = (
        (node, texts.path_in(text, project.served)) for node, text in texts.strings_in(source)
    )
    return bridge_uses(project, source) + [(node, path) for node, path in spelled if path]


def _paths_in_use(project: CopiedProject, files: _Files, annotations: bool = True) -> Iterator[str]:
    for source in project.involved:
        for node, path in _uses_in(project, source):
            if annotations or not source.enclosing(node, cst.Annotation):
                yield path
    for name in _configs(files):
        found = (
            texts.path_in(scalar.text, project.served) for scalar in texts.scalars_in(files[name])
        )
        yield from filter(None, found)


def _remaining(project: CopiedProject, files: _Files) -> Iterator[CompatUse]:
    """But for `bridge.install`, which is needed only as long as something else is."""
    for source in project.involved:
        file = _name_of(source.path)
        uses = first_uses(source, file, _uses_in(project, source))
        yield from (use for use in uses if use.name != installation.INSTALL)
        for cell, line, text in source.notebook.lines_beside_python() if source.notebook else ():
            if texts.IN_A_COMMAND.search(text):
                yield CompatUse(file, line, text.strip(), cell)
    for name in _configs(files):
        for scalar in texts.scalars_in(files[name]):
            if spelled := texts.path_in(scalar.text, project.served):
                yield CompatUse(name, scalar.line, spelled.removeprefix("catalyst."))


def _runs_the_loop(served: Served, path: str) -> bool:
    names = [base.__name__ for base in getattr(served.look_up(path), "__mro__", ())]
    return path.startswith(_STARTS_A_RUN) or any(
        name.endswith(("Runner", "Callback")) for name in names
    )


def _copy(
    project: CopiedProject, files: _Files, paths: list[str], package: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The new home of each path that has one, and the modules to write."""
    served, words = project.served, _words(project, files)
    has_registry = any(map(served.touches_registry, paths))
    homes: dict[str, str] = {}
    symbols: dict[str, Symbol] = {}
    pieces: dict[Symbol, Piece] = {}
    for path in paths:
        if path != served.definition(path):
            continue
        if home := served.library_home(path):
            homes[path] = home
        elif isinstance(found := library.symbol_at(served, path), Imported):
            homes[path] = f"{found.module}.{found.member}"
        elif found and (needed := library.closure(found, served.release)):
            takes_registered = has_registry and served.finds_parts_by_name(path)
            if not (takes_registered or library.misses_registry(needed, served, words)):
                symbols[path] = found
                pieces |= needed
    # Of several names for one definition, its own wins.
    named = sorted(symbols.items(), key=lambda item: item[0].endswith(f".{item[1].name}"))
    wanted = {symbol: path.rpartition(".")[2] for path, symbol in named}
    folder = package.replace(".", "/") + "/"
    inside = (name.removeprefix(folder) for name in files if name.startswith(folder))
    written = Package(
        package, pieces, wanted, {Path(name).parts[0].removesuffix(".py") for name in inside}
    )
    return homes | {
        path: written.path_of(found) for path, found in symbols.items()
    }, written.modules()


def _words(project: CopiedProject, files: _Files) -> set[str]:
    """The texts that may name a part, and whether one is built from a config."""
    words = {scalar.text for name in _configs(files) for scalar in texts.scalars_in(files[name])}
    for source in project.sources.values():
        constants = (node for node in ast.walk(source.tree) if isinstance(node, ast.Constant))
        words |= {node.value for node in constants if isinstance(node.value, str)}
        words |= {"get_from_params"} if ".get_from_params" in source.text else set()
    return words
