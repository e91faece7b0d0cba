"""Methods of a project's runners and callbacks that are refused, or that nothing calls."""

import ast
import difflib
from collections.abc import Iterator, Sequence

from bridge.checking.catalog import is_catalysts
from bridge.checking.findings import Finding
from bridge.checking.sources import Source, last_name
from bridge.compat.detection.clues import within
from bridge.compat.releases import Release

_REFUSED = {"_run_loader": "19.6-", "_run_epoch": "19.6-", "_run_experiment": "22.2-"}
_EVENTS = [
    f"on_{scope}_{moment}"
    for scope in ("experiment", "stage", "epoch", "loader", "batch")
    for moment in ("start", "end")
]
# For each kind of base class: a method, the releases that call it, and what the others call.
_RETIRED = {
    "Runner": {
        "_batch2device": ("-20.10.1", "`_handle_device` in 20.x, later `on_batch_start`"),
        "_handle_batch": ("20.4-20.12", "`handle_batch` from 21.x, `forward` before 20.04"),
        "handle_batch": ("21.3-", "`_handle_batch` from 20.04, `forward` before"),
    },
    "Experiment": {
        "_preprocess_model_for_stage": ("-20.5.1", "`get_model`"),
        "_postprocess_model_for_stage": ("-20.5.1", "`get_model`"),
    },
    "Callback": {
        "on_stage_start": ("-21.12", "`on_experiment_start`"),
        "on_stage_end": ("-21.12", "`on_experiment_end`"),
    },
}


class Lineage:
    """Which of Catalyst's classes the project's own descend from."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._classes: dict[str, list[tuple[Source, ast.ClassDef]]] = {}
        for source in sources:
            for node in source.classes:
                self._classes.setdefault(node.name, []).append((source, node))

    def ancestry(self, source: Source, base: ast.AST, depth: int = 0) -> tuple[set[str], set[str]]:
        """Catalyst's classes at or above a class, and the methods that the project adds to them."""
        path = source.resolve(base)
        if is_catalysts(path):
            return {path.rpartition(".")[2]}, set()
        name = path.rpartition(".")[2] or last_name(base)
        found = [it for it in self._classes.get(name, []) if (it[0] is source) != bool(path)]
        if len(found) != 1 or depth > 8:
            return set(), set()
        home, node = found[0]
        above = [self.ancestry(home, it, depth + 1) for it in node.bases]
        methods = {it.name for it in node.body if isinstance(it, ast.FunctionDef)}
        return {name for it in above for name in it[0]}, methods.union(*(it[1] for it in above))


def check_overrides(source: Source, lineage: Lineage, release: Release) -> Iterator[Finding]:
    for node in source.classes:
        bases = {name for it in node.bases for name in lineage.ancestry(source, it)[0]}
        kind = next((kind for kind in _RETIRED for it in bases if it.endswith(kind)), None)
        for method in node.body if kind else ():
            if kind and isinstance(method, ast.FunctionDef):
                for finding in _check_method(source, method, kind, release):
                    yield from source.weigh(method, finding)


def _check_method(
    source: Source, method: ast.FunctionDef, kind: str, release: Release
) -> Iterator[Finding]:
    name, place = method.name, source.place(method)
    if kind == "Runner" and release in within(_REFUSED.get(name, "")):
        cause = f"an override of `{name}` is refused, since Lightning owns the loop"
        fix = "move it to a callback's loader and epoch events, or to the runner's batch method"
        yield Finding(place, "error", "override", cause, fix)
        return
    fix = _better_name(name, kind, release)
    if fix and not any(_calls_own(it, name) for it in source.calls):
        cause = f"Catalyst {release.name} never calls `{name}`"
        yield Finding(place, "warning", "override", cause, fix)


def _better_name(name: str, kind: str, release: Release) -> str | None:
    if name in _RETIRED[kind]:
        spans, successor = _RETIRED[kind][name]
        return None if release in within(spans) else f"override {successor}"
    is_event = name.startswith((*_EVENTS, "on_exception"))
    if name.startswith("on_") and not is_event:
        nearest = difflib.get_close_matches(name.replace("begin", "start"), _EVENTS, 1, 0.8)
        return f"did you mean `{nearest[0]}`?" if nearest else None
    return None


def _calls_own(call: ast.Call, name: str) -> bool:
    return last_name(call.func) == name and last_name(getattr(call.func, "value", call)) == "self"
