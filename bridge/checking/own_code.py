"""Whether the project's code defines the names that it uses, and calls its own code rightly."""

import ast
import builtins
from collections.abc import Iterator

from bridge.checking.arguments import call_in, misfits
from bridge.checking.definitions import Definition, Definitions, own_signature
from bridge.checking.findings import Finding
from bridge.checking.sources import Source, last_name
from bridge.errors import nearest

_MAY_MAKE_NAMES = {"*", "globals", "locals", "vars", "exec", "builtins", "NameError", "get_ipython"}


def check_own_code(source: Source, definitions: Definitions) -> Iterator[Finding]:
    for node, finding in (*_misfitting_calls(source, definitions), *_undefined_names(source)):
        yield from source.weigh(node, finding if source.always_runs(node) else finding.softened())


def _misfitting_calls(
    source: Source, definitions: Definitions
) -> Iterator[tuple[ast.AST, Finding]]:
    for call, callee in definitions.callees(source):
        if isinstance(callee, Definition):
            name, place, given = last_name(call.func), source.place(call), call_in(source, call)
            for finding in misfits(name, place, given, own_signature(callee)):
                yield call, finding


def _undefined_names(source: Source) -> Iterator[tuple[ast.AST, Finding]]:
    """A notebook's magics define names out of sight."""
    if source.path.suffix != ".py" or source.words & _MAY_MAKE_NAMES:
        return
    reported = set()
    for node in sorted(source.unbound, key=lambda node: not source.always_runs(node)):
        if node.id not in reported:
            reported.add(node.id)
            meant = nearest(node.id, [*source.names, *dir(builtins)], cutoff=0.85)
            fix = f"did you mean `{meant}`?" if meant else "import or define it"
            cause = f"`{node.id}` is not defined"
            yield node, Finding(source.place(node), "error", "unknown-name", cause, fix)
