"""Reading and editing a module's `__all__`."""

import ast
from collections.abc import Collection, Iterator

from bridge.migration.code.removal import remove_items
from bridge.migration.code.source import Edit, Source

_Listing = ast.List | ast.Tuple


def listed_names(source: Source) -> list[str] | None:
    """None where there is no `__all__`, or it is computed."""
    listings = _listings(source)
    if not listings or len(listings) != len(_mentions(source)):
        return None
    return [str(it.value) for each in listings for it in each.elts if isinstance(it, ast.Constant)]


def names_in_computed_all(source: Source) -> set[str]:
    """Those that `unlist` cannot take out."""
    entries = {it for listing in _listings(source) for it in listing.elts}
    statements = (
        next(it for it in source.ancestors(name) if isinstance(it, ast.stmt))
        for name in _mentions(source)
    )
    inner = (it for statement in statements for it in ast.walk(statement) if it not in entries)
    return {str(it.value) for it in inner if isinstance(it, ast.Constant)}


def unlist(source: Source, names: Collection[str]) -> Iterator[Edit]:
    for listing in _listings(source):
        doomed = [it for it in listing.elts if getattr(it, "value", None) in names]
        if doomed and isinstance(listing, ast.Tuple) and len(listing.elts) - len(doomed) < 2:
            kept = "".join(f"{source.segment(it)}," for it in listing.elts if it not in doomed)
            yield source.replace(listing, f"({kept})")
        else:
            yield from remove_items(source, listing.elts, doomed)


def enlist(source: Source, names: Collection[str]) -> Edit:
    """Add to `__all__`, or start one below the imports."""
    entries = ", ".join(f'"{name}"' for name in sorted(names))
    listings = _listings(source)
    if listings and listings[0].elts:
        end = source.end(listings[0].elts[-1])
        return Edit(end, end, f", {entries}")
    if listings:
        return source.replace(listings[0], f"[{entries}]")
    body = source.tree.body
    imports = [it for it in body if isinstance(it, ast.Import | ast.ImportFrom)]
    is_computed = bool(_mentions(source))
    line = (body if is_computed or not imports else imports)[-1].end_lineno or 0
    gap = source.newline * (1 if source.lines[line - 1].endswith(("\n", "\r")) else 2)
    statement = f"__all__ = [{'*__all__, ' if is_computed else ''}{entries}]"
    at = source.line_start(line + 1)
    return Edit(at, at, gap + statement + source.newline)


def _mentions(source: Source) -> list[ast.Name]:
    return [it for it in source.nodes if isinstance(it, ast.Name) and it.id == "__all__"]


def _listings(source: Source) -> list[_Listing]:
    values = (getattr(source.parents[name], "value", None) for name in _mentions(source))
    return [it for it in values if isinstance(it, _Listing)]
