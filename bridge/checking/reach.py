"""Which of the project's code a run is sure to reach, and which it never does."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from bridge.checking.definitions import Definition, Definitions
from bridge.checking.files import Files
from bridge.checking.sources import Source, last_name

_IMPORTS_BY_NAME = {
    *("import_module", "__import__", "spec_from_file_location", "run_path", "run_module"),
    *("locate", "instantiate", "eval", "exec"),
}
_LOOKS_UP_BY_NAME = _IMPORTS_BY_NAME | {
    *("getattr", "globals", "locals", "vars", "__dict__", "getmembers", "add_from_module", "Fire"),
    *("__subclasses__", "__init_subclass__"),
}


def trace_runs(
    files: Files, definitions: Definitions, entries: Sequence[Source], built: Collection[Definition]
) -> set[Source]:
    """Tell each source what is called and what is not. Returns those that a run surely imports.

    `built` are the functions and constructors that configs name.
    """
    _note_unreached(files, entries)
    callees = {source: list(definitions.callees(source)) for source in files.sources}
    called, needed = set(built), set[Source]()
    while True:
        for source in {definition.source for definition in called}:
            source.note_called(node for owner, node in called if owner is source)
        imported = files.certainly_imported(entries)
        new = {
            callee
            for source in imported
            for call, callee in callees.get(source, ())
            if isinstance(callee, Definition) and source.always_runs(call)
        } - called
        if not new and imported == needed:
            return needed
        called, needed = called | new, imported


def _note_unreached(files: Files, entries: Sequence[Source]) -> None:
    sources, unimported, scripts = files.sources, set(files.unimported()), set(files.scripts())
    mentioned = {word for source in sources for word in _mentions(source)}
    for config in files.configs:
        mentioned.update(re.findall(r"\w+", str(config.data)))
    reaches = {source: files.reach([source.path]) for source in (*unimported, *entries)}
    of_runs = {
        source
        for start, reached in reaches.items()
        if start in entries or any(source.uses_catalyst for source in reached)
        for source in reached
    }
    for source in sources:
        if of_runs and source not in of_runs and not mentioned & _IMPORTS_BY_NAME:
            source.note_unreached([source.tree])
        is_module = not (source in unimported or files.is_named(source))
        if is_module and not _trains(source):
            source.note_unreached(source.main_block)
        if (is_module or source in scripts) and not mentioned & _LOOKS_UP_BY_NAME:
            for name, node in source.definitions.items():
                if name not in mentioned and not node.decorator_list:
                    source.note_unreached(_bodies(node))


def _mentions(source: Source) -> Iterator[str]:
    # A model's `eval` is not Python's.
    yield from (last_name(node) for node in source.nodes if getattr(node, "attr", "") != "eval")
    yield from (name.rpartition(".")[2] for _, name, _, _ in source.imports)


def _trains(source: Source) -> bool:
    """A training script stays one when another file imports from it."""
    return source.uses_catalyst and any(word.endswith("Runner") for word in source.words)


def _bodies(node: ast.ClassDef | ast.FunctionDef) -> list[ast.stmt]:
    functions = node.body if isinstance(node, ast.ClassDef) else [node]
    return [line for one in functions if isinstance(one, ast.FunctionDef) for line in one.body]
