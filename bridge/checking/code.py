"""The Catalyst names and arguments in a Python file or notebook."""

import ast
from collections.abc import Iterator

from bridge.checking.catalog import Catalog, is_catalysts
from bridge.checking.differences import COMPUTED, Use, check_uses
from bridge.checking.findings import Finding
from bridge.checking.overrides import Lineage, check_overrides
from bridge.checking.sources import Source

_RUNNER_METHODS = ("train", "infer", "predict_loader", "evaluate_loader")


def check_code(source: Source, lineage: Lineage, catalog: Catalog) -> Iterator[Finding]:
    _expand_stars(source, catalog)
    calls = list(_built_in_calls(source, lineage, catalog))
    yield from _check_names(source, catalog)
    yield from _check_arguments(source, calls, catalog)
    yield from check_overrides(source, lineage, catalog.release)
    yield from check_uses((_use(source, *call) for call in calls), catalog.release)


def _expand_stars(source: Source, catalog: Catalog) -> None:
    """Of several star imports, any might have brought a name."""
    stars = [name.removesuffix(".*") for _, name, local, _ in source.imports if local == "*"]
    if len(stars) == 1 and catalog.table.has_module(stars[0]):
        for name in catalog.names(stars[0]):
            source.alias(name, f"{stars[0]}.{name}")


def _check_names(source: Source, catalog: Catalog) -> Iterator[Finding]:
    """A left-out name imports, and may be subclassed: only a call of it stops a run."""
    called = {call.func for call in source.calls}
    imports = [(node, name) for node, name, _, _ in source.imports]
    missing = set()
    for node, name in [*imports, *source.references()]:
        finding = catalog.check_path(name, source.place(node)) if is_catalysts(name) else None
        if finding is None or finding.cause in missing:
            continue
        if finding.code == "left-out" and catalog.origin_on(name):
            finding = finding if node in called else finding.softened()
        elif isinstance(node, ast.alias):
            missing.add(finding.cause)
        yield from source.weigh(node, finding)


def _built_in_calls(
    source: Source, lineage: Lineage, catalog: Catalog
) -> Iterator[tuple[str, ast.Call]]:
    makers = _makers(source)
    for call in source.calls:
        path = source.resolve(call.func)
        if (origin := catalog.origin(path)) and "registry" not in f"{path} {origin.module}":
            yield origin.name, call
        elif isinstance(call.func, ast.Attribute) and call.func.attr in _RUNNER_METHODS:
            owner = call.func.value
            made = [owner] if isinstance(owner, ast.Call) else makers.get(ast.unparse(owner), [])
            kinds = [
                lineage.ancestry(source, getattr(made_by, "func", made_by)) for made_by in made
            ]
            if kinds and all(_inherits(call.func.attr, *kind) for kind in kinds):
                yield f".{call.func.attr}", call


def _makers(source: Source) -> dict[str, list[ast.expr]]:
    """What is assigned to each variable."""
    found: dict[str, list[ast.expr]] = {}
    for node in source.nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name | ast.Attribute):
            found.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
    return found


def _inherits(method: str, bases: set[str], own_methods: set[str]) -> bool:
    return any(base.endswith("Runner") for base in bases) and method not in own_methods


def _check_arguments(
    source: Source, calls: list[tuple[str, ast.Call]], catalog: Catalog
) -> Iterator[Finding]:
    for name, call in calls:
        for keyword in call.keywords:
            if keyword.arg:
                for finding in catalog.check_argument(name, keyword.arg, source.place(keyword)):
                    yield from source.weigh(call, finding)


def _use(source: Source, name: str, call: ast.Call) -> Use:
    keywords = {keyword.arg or "**": keyword for keyword in call.keywords}
    arguments = {
        key: keyword.value.value if isinstance(keyword.value, ast.Constant) else COMPUTED
        for key, keyword in keywords.items()
    }
    places = {key: source.place(keyword) for key, keyword in keywords.items()}
    return Use(name, arguments, source.place(call), places)
