"""The Catalyst names and arguments in a Python file or notebook."""

import ast
from collections.abc import Iterator

from bridge.checking import torch_sources
from bridge.checking.arguments import COMPUTED, call_in
from bridge.checking.catalog import Catalog, is_catalysts
from bridge.checking.definitions import Definitions
from bridge.checking.differences import Use, check_uses
from bridge.checking.findings import Finding
from bridge.checking.overrides import Lineage, check_overrides
from bridge.checking.sources import Source

_RUNNER_METHODS = ("train", "infer", "predict_loader", "evaluate_loader")


def check_code(
    source: Source, lineage: Lineage, definitions: Definitions, catalog: Catalog
) -> Iterator[Finding]:
    calls = list(_built_in_calls(source, lineage, catalog))
    yield from _check_names(source, catalog)
    for name, call in dict.fromkeys([*calls, *constructed(source, definitions, catalog)]):
        for finding in catalog.check_call(name, call_in(source, call), source.place(call)):
            yield from source.weigh(call, finding)
    yield from check_overrides(source, lineage, catalog.release)
    yield from check_uses((_use(source, *call) for call in calls), catalog.release)


def expand_stars(source: Source, catalog: Catalog) -> None:
    """Of several star imports, any might have brought a name."""
    if len(source.stars) == 1 and catalog.table.has_module(source.stars[0]):
        for name in catalog.names(source.stars[0]):
            source.alias(name, f"{source.stars[0]}.{name}")


def constructed(
    source: Source, definitions: Definitions, catalog: Catalog
) -> Iterator[tuple[str, ast.Call]]:
    """The calls that reach a class or function of Catalyst's, also by way of a subclass."""
    for call, path in definitions.callees(source):
        origin = catalog.origin(path) if isinstance(path, str) else None
        if origin and "registry" not in f"{path} {origin.module}":
            yield origin.name, call


def passed_on(
    source: Source, definitions: Definitions, catalog: Catalog
) -> Iterator[tuple[str, ast.Call]]:
    """The calls of PyTorch's classes by way of Catalyst's modules, with their own paths."""
    for call, path in definitions.callees(source):
        if isinstance(path, str) and is_catalysts(path):
            module, rest = catalog.follow(path)
            if len(rest) == 1 and rest[0] not in catalog.names(module):
                for home in catalog.table.starred(module):
                    if rest[0] in torch_sources.classes_in(home):
                        yield f"{home}.{rest[0]}", call
            elif len(rest) == 1 and str(origin := catalog.origin_on(path)).startswith("torch."):
                yield str(origin), call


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


def _use(source: Source, name: str, call: ast.Call) -> Use:
    keywords = {keyword.arg or "**": keyword for keyword in call.keywords}
    arguments = {
        key: keyword.value.value if isinstance(keyword.value, ast.Constant) else COMPUTED
        for key, keyword in keywords.items()
    }
    places = {key: source.place(keyword) for key, keyword in keywords.items()}
    return Use(name, arguments, source.place(call), places)
