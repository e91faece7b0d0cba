"""Gives a free project what a run under bridge gets from `bridge.libraries`.

Old names are respelled, and a scheduler's `verbose` is taken out. For what the text does not show,
the module that does the job is copied.
"""

import ast
import dataclasses
import inspect
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import libcst as cst

from bridge.base.extras import is_installed
from bridge.checking import sources
from bridge.errors import BridgeError
from bridge.libraries import albumentations_seed, aliases, scheduler_verbose
from bridge.migration.code import Source
from bridge.migration.code.editing import Edits
from bridge.migration.observing.libraries import (
    a_library_read_an_old_name,
    a_scheduler_names_verbose,
)

_CODE = (".py", ".ipynb")
_YAML = (".yaml", ".yml")
_USES_ALBUMENTATIONS = re.compile(rb"(import|from) albumentations\b|\balbumentations\.\w")
_COPIES = {
    "library_aliases": (aliases, "restore_collections()\nrestore_numpy()"),
    "scheduler_verbose": (scheduler_verbose, "restore_verbose()"),
    "albumentations_seed": (albumentations_seed, "follow_global_seed()"),
}
_WITHOUT_EFFECT = ast.Constant | ast.Name | ast.Attribute
_OF_A_TRAINER = ("validate", "test")

_Change = tuple[ast.expr | ast.stmt, str]


def without_bridges_help(files: Mapping[str, bytes], entry: str) -> dict[str, bytes]:
    """`entry` is the file that is run, which spawned workers import too."""
    result = dict(files)
    observed = {
        "library_aliases": a_library_read_an_old_name(),
        "scheduler_verbose": a_scheduler_names_verbose(),
        "albumentations_seed": sys.modules.get("albumentations"),
    }
    needed = {module for module, is_needed in observed.items() if is_needed}
    for name in (name for name in files if name.lower().endswith(_CODE)):
        source = Source.of(Path(name), files[name])
        if changes := list(_respellings(sources.Source(source.path, source.tree))):
            source = _changed(source, changes)
            result[name] = source.content
        if (shorter := _without_verbose(source)) is not source:
            source, result[name] = shorter, shorter.content
        needed.update(_needs(sources.Source(source.path, source.tree), files))
    texts = (files[name] for name in files if name.lower().endswith((*_CODE, *_YAML)))
    if is_installed("albumentations") and any(map(_USES_ALBUMENTATIONS.search, texts)):
        needed.add("albumentations_seed")
    for module in sorted(needed):
        place = str(PurePosixPath(entry).with_name(f"{module}.py"))
        if place in files:
            problem = f"the project has a `{place}` of its own, which the new one would replace"
            raise BridgeError(problem, fix="rename it")
        original, call = _COPIES[module]
        result[place] = f"{inspect.getsource(original)}\n\n{call}\n".encode()
        result[entry] = _importing(Source.of(Path(entry), result[entry]), module).content
    return result


def _respellings(source: sources.Source) -> Iterator[_Change]:
    for node in source.nodes:
        if isinstance(node, ast.Attribute) and _reads_old_name(source, node):
            owner = ast.unparse(node.value)
            if source.resolve(node.value) == "collections":
                yield node, f"{owner}.abc.{node.attr}"
            elif (new := aliases.NUMPY[node.attr].format(owner)) not in source.names:
                yield node, f"({new})" if new.startswith("-") else new
        elif isinstance(node, ast.ImportFrom) and (node.module, node.level) == ("collections", 0):
            moved = [alias for alias in node.names if alias.name in aliases.COLLECTIONS]
            groups = {
                "collections": [alias for alias in node.names if alias not in moved],
                "collections.abc": moved,
            }
            imports = (
                ast.ImportFrom(module, names, 0) for module, names in groups.items() if names
            )
            if moved:
                separator = "; " if node.col_offset else "\n"
                yield node, separator.join(map(ast.unparse, imports))


def _without_verbose(source: Source) -> Source:
    """In the calls of torch's own schedulers, where working out its value has no effect."""
    reading = sources.Source(source.path, source.tree)
    given = sorted(
        (
            (keyword, reading.resolve(call.func).rpartition(".")[0])
            for call in reading.calls
            for keyword in call.keywords
            if keyword.arg == "verbose"
        ),
        key=lambda pair: (pair[0].lineno, pair[0].col_offset),
    )
    are_idle = [
        home == scheduler_verbose.SCHEDULERS and isinstance(keyword.value, _WITHOUT_EFFECT)
        for keyword, home in given
    ]
    if not any(are_idle):
        return source
    arguments = [
        argument
        for argument in source.find(cst.Arg)
        if argument.keyword and argument.keyword.value == "verbose"
        if isinstance(source.parents[argument], cst.Call)
    ]
    edits = Edits(source)
    edits.remove(*itertools.compress(arguments, are_idle))
    return source.rewritten(edits.apply())


def _is_gone(dotted_name: str) -> bool:
    """NumPy 2 has a `bool` and a `long` again, which the run has therefore used."""
    library, _, name = dotted_name.partition(".")
    gone = {"numpy": aliases.restored_in_numpy, "collections": aliases.COLLECTIONS}
    return name in gone.get(library, ())


def _reads_old_name(source: sources.Source, node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Load) and _is_gone(source.resolve(node))


def _needs(source: sources.Source, files: Mapping[str, bytes]) -> Iterator[str]:
    attributes = (node for node in source.nodes if isinstance(node, ast.Attribute))
    if any(_is_gone(name) for _, name, _, _ in source.imports) or any(
        _reads_old_name(source, node) for node in attributes
    ):
        yield "library_aliases"
    names = [name for _, name, _, _ in source.imports] + [name for _, name in source.references()]
    if any(name.startswith(scheduler_verbose.SCHEDULERS) for name in names) and any(
        _may_pass_verbose(source, call, files) for call in source.calls
    ):
        yield "scheduler_verbose"


def _may_pass_verbose(source: sources.Source, call: ast.Call, files: Mapping[str, bytes]) -> bool:
    module, _, name = source.resolve(call.func).rpartition(".")
    keywords = {keyword.arg for keyword in call.keywords}
    if module == scheduler_verbose.SCHEDULERS:
        if "verbose" in keywords or len(call.args) > 2:
            return True
    elif (
        module.startswith(("torch", "lightning", "lit"))
        or sources.last_name(call.func) in _OF_A_TRAINER
    ):
        return False
    elif "verbose" in keywords or (sources.last_name(call.func) == "__init__" and call.args[2:]):
        return True
    is_spread = None in keywords or any(isinstance(value, ast.Starred) for value in call.args)
    is_fed = re.search("(?i)sched|getattr|__init__|LR", f"{name} {ast.unparse(call.func)}")
    return bool(is_spread and is_fed) and any(b"verbose" in text for text in files.values())


def _changed(source: Source, changes: list[_Change]) -> Source:
    """Python counts columns in bytes of UTF-8."""
    lines = source.text.encode().splitlines(keepends=True)
    for node, code in sorted(changes, key=lambda one: (-one[0].lineno, -one[0].col_offset)):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        new = code.encode().replace(b"\n", b"\r\n" if lines[first].endswith(b"\r\n") else b"\n")
        line = lines[first][: node.col_offset] + new + lines[last][node.end_col_offset :]
        lines[first : last + 1] = [line]
    return dataclasses.replace(source, text=b"".join(lines).decode(), original=None)


def _importing(source: Source, module: str) -> Source:
    """Before the first library's import: what comes earlier may set that library's environment."""

    def imports_a_library(statement: ast.stmt) -> bool:
        imports = sources.Source(source.path, ast.Module([statement], [])).imports
        return any(name.partition(".")[0] not in sys.stdlib_module_names for _, name, *_ in imports)

    first = next(filter(imports_a_library, source.tree.body), source.tree.body[-1])
    line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    start = ast.Pass(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return _changed(source, [(start, f"import {module}  # noqa: F401\n")])
