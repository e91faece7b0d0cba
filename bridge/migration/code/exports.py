"""Reading and editing a module's `__all__`."""

from collections.abc import Collection

import libcst as cst
from libcst import matchers

from bridge.migration.code.editing import Edits
from bridge.migration.code.source import Source


def listed_names(source: Source) -> list[str] | None:
    """None where there is no `__all__`, or it is computed."""
    listings = _listings(source)
    if not listings or len(listings) != len(_mentions(source)):
        return None
    return [name for listing in listings for name in _texts_in(listing)]


def names_in_computed_all(source: Source) -> set[str]:
    """Those that `unlist` cannot take out."""
    statements = (source.statement_of(name) for name in _mentions(source))
    listings = _listings(source)
    computed = (node for node in statements if getattr(node, "value", None) not in listings)
    return {name for statement in computed for name in _texts_in(statement)}


def unlist(edits: Edits, names: Collection[str]) -> None:
    for listing in _listings(edits.source):
        texts = {entry: getattr(entry.value, "evaluated_value", None) for entry in listing.elements}
        edits.remove(*(entry for entry, text in texts.items() if text in names))


def enlist(source: Source, names: Collection[str]) -> cst.Module:
    """Add to `__all__`, or start one below the imports."""
    entries = [cst.Element(cst.SimpleString(f'"{name}"')) for name in sorted(names)]
    if listings := _listings(source):
        elements = [*entries, *listings[0].elements]
        return source.module.with_deep_changes(listings[0], elements=elements)
    body = list(source.module.body)
    is_import = matchers.SimpleStatementLine([matchers.Import() | matchers.ImportFrom()])
    imports = [index for index, line in enumerate(body) if matchers.matches(line, is_import)]
    if _mentions(source):
        imports, entries = [], [cst.StarredElement(cst.Name("__all__")), *entries]  # type: ignore[list-item]
    assignment = cst.Assign([cst.AssignTarget(cst.Name("__all__"))], cst.List(entries))
    line = cst.SimpleStatementLine([assignment], leading_lines=[cst.EmptyLine()])
    body.insert(max(imports, default=len(body)) + 1, line)
    return source.module.with_changes(body=body)


def _texts_in(node: cst.CSTNode) -> list[str]:
    strings = matchers.findall(node, matchers.SimpleString())
    return [str(cst.ensure_type(string, cst.SimpleString).evaluated_value) for string in strings]


def _mentions(source: Source) -> list[cst.Name]:
    names = source.find(cst.Name) if "__all__" in source.text else []
    return [name for name in names if name.value == "__all__"]


def _listings(source: Source) -> list[cst.List | cst.Tuple]:
    values = (getattr(source.statement_of(name), "value", None) for name in _mentions(source))
    return [value for value in values if isinstance(value, cst.List | cst.Tuple)]
