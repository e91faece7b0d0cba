"""What a Python file or notebook needs of the libraries beside Catalyst."""

import ast
import re
from collections.abc import Callable, Iterator

from bridge.checking.arguments import call_in
from bridge.checking.definitions import Definitions
from bridge.checking.findings import Finding, Place
from bridge.checking.installed import Installed
from bridge.checking.libraries import LibraryCheck, LibraryUse
from bridge.checking.sources import Source, last_name
from bridge.libraries.removals import how_to_install, known_advice

SERVED = ("catalyst", "bridge", "__main__", "")
_ONLY_IN_OLD_PANDAS = ("iteritems", "as_matrix", "applymap", "ix")
_MAKES_A_TABLE = re.compile(r"pandas\.(DataFrame|Series|concat|read_(csv|parquet|feather|table))")


def expand_stars(
    source: Source, libraries: LibraryCheck, is_library: Callable[[str], bool]
) -> None:
    """Give a name that the file never binds to the library that has it, or once had it."""
    # The project's own modules could bring any name, and Catalyst's bring none of a library's.
    others = [star for star in reversed(source.stars) if not star.startswith("catalyst")]
    stars = others if all(map(is_library, others)) else []
    is_sole_origin = len(source.stars) == 1 and source.path.suffix == ".py"
    for name in {node.id for node in source.unbound} if stars else ():
        homes = [star for star in stars if libraries.has_member(star, name)]
        homes += [star for star in stars if is_sole_origin or known_advice(f"{star}.{name}")]
        if homes:
            source.alias(name, f"{homes[0]}.{name}")


def library_uses(
    source: Source, definitions: Definitions, is_library: Callable[[str], bool]
) -> Iterator[LibraryUse]:
    imported = set()
    for node, name, _, _ in source.imports:
        if is_library(name) and not source.expects_absence(node):
            modules = name.count(".") + (node not in source.from_imports)
            imported.add(name)
            name, place = name.removesuffix(".*"), source.place(node)
            is_certain, is_needed = not source.is_conditional(node), source.always_runs(node)
            yield LibraryUse(name, place, is_certain, modules, is_needed=is_needed)
    calls = {call.func: call_in(source, call) for call in source.calls}
    for node, name in source.references():
        call = calls.get(node)  # type: ignore[call-overload]
        if is_library(name) and not source.expects_absence(node) and (call or name not in imported):
            is_certain = not source.is_conditional(node)
            yield LibraryUse(name, source.place(node), is_certain, call=call)
    # A class of the project's passes its arguments on to a library's.
    for node, callee in definitions.callees(source):
        is_inherited = isinstance(callee, str) and callee != source.resolve(node.func)
        if is_inherited and is_library(name := str(callee)) and not source.expects_absence(node):
            is_certain = not source.is_conditional(node)
            yield LibraryUse(name, source.place(node), is_certain, call=call_in(source, node))


def check_dependencies(
    source: Source, libraries: LibraryCheck, is_library: Callable[[str], bool]
) -> Iterator[Finding]:
    reported = set()
    for node, name, _, _ in sorted(source.imports, key=lambda one: not source.always_runs(one[0])):
        library = name.partition(".")[0]
        if is_library(name) and (finding := _absence(library, source.place(node), libraries)):
            is_certain = source.always_runs(node) and not source.installs_packages
            if library not in reported and not source.expects_absence(node):
                reported.add(library)
                yield finding if is_certain else finding.softened()
    for call in source.calls:
        yield from _check_call(source, call)
    yield from _check_tables(source, libraries.installed)


def missing_library(library: str, place: Place) -> Finding:
    cause = f"`{library}` is neither installed nor among the project's modules"
    return Finding(place, "error", "dependency", cause, how_to_install(library))


def _absence(library: str, place: Place, libraries: LibraryCheck) -> Finding | None:
    if library != "apex":
        return None if libraries.has(library) else missing_library(library, place)
    fix = "remove it, and pass --trainer.precision 16-mixed"
    if libraries.has(library):
        return Finding(place, "warning", "dependency", "Apex has dropped its `amp`", fix)
    return Finding(place, "error", "dependency", "Apex is imported, but not installed", fix)


def _check_call(source: Source, call: ast.Call) -> Iterator[Finding]:
    keywords = {keyword.arg for keyword in call.keywords}
    if source.resolve(call.func) == "torch.load" and not keywords & {"weights_only", None}:
        cause = "from PyTorch 2.6, `torch.load` refuses a file that holds pickled objects"
        fix = "pass `weights_only=False` if the file holds more than tensors and you trust it"
        yield Finding(source.place(call), "warning", "dependency", cause, fix)


def _check_tables(source: Source, installed: Installed) -> Iterator[Finding]:
    """Methods that pandas has removed, where the code shows that their owner is a table."""
    if not any(name.partition(".")[0] == "pandas" for _, name, _, _ in source.imports):
        return
    values: dict[str, list[ast.expr]] = {}
    for node in source.nodes:
        if isinstance(node, ast.Assign):
            values.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
    tables = {name for name, given in values.items() if _is_table(source, name, given)}
    by_keyword = {
        call.func
        for call in source.calls
        if any(keyword.arg == "ignore_index" for keyword in call.keywords)
    }
    for node in source.nodes:
        method = last_name(node)
        if not isinstance(node, ast.Attribute) or method not in ("append", *_ONLY_IN_OLD_PANDAS):
            continue
        is_certain = node in by_keyword or ast.unparse(node.value) in tables
        if (is_certain or method != "append") and _pandas_lacks(installed, method):
            cause = f"the installed pandas has no `DataFrame.{method}`"
            fix = known_advice(f"pandas.DataFrame.{method}") or ""
            finding = Finding(source.place(node), "error", "dependency", cause, fix)
            yield from source.weigh(node, finding if is_certain else finding.softened())


def _is_table(source: Source, name: str, values: list[ast.expr]) -> bool:
    """It is made by pandas, and after that only from itself."""
    made = [_MAKES_A_TABLE.fullmatch(source.resolve(getattr(one, "func", one))) for one in values]
    return any(made) and all(
        is_made or ast.unparse(value).startswith((f"{name}.", f"{name}["))
        for is_made, value in zip(made, values, strict=True)
    )


def _pandas_lacks(installed: Installed, method: str) -> bool:
    classes = map(installed.look_up, ("pandas.DataFrame", "pandas.core.generic.NDFrame"))
    bodies = [getattr(getattr(seen, "node", None), "body", ()) for seen in classes]
    names = {getattr(member, "name", None) for body in bodies for member in body}
    return all(bodies) and method not in names
