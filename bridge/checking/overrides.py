"""Methods of a project's runners and callbacks that are refused, or that nothing calls."""

import ast
import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bridge.checking.catalog import is_catalysts
from bridge.checking.findings import Finding, Place
from bridge.checking.sources import Source, last_name
from bridge.releases import Release
from bridge.releases.calls import callers_in

_EVENTS = [
    f"on_{scope}_{moment}"
    for scope in ("experiment", "stage", "epoch", "loader", "batch")
    for moment in ("start", "end")
]
_KINDS = ("Runner", "Experiment", "Callback")


class Lineage:
    """Which of Catalyst's classes the project's own descend from."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._classes: dict[str, list[tuple[Source, ast.ClassDef]]] = {}
        self.called: set[str] = set()
        """The methods that the project itself reaches for on `self`."""
        for source in sources:
            attributes = (node for node in source.nodes if isinstance(node, ast.Attribute))
            self.called |= {node.attr for node in attributes if last_name(node.value) == "self"}
            for node in source.classes:
                self._classes.setdefault(node.name, []).append((source, node))

    def ancestry(self, source: Source, base: ast.AST, depth: int = 0) -> tuple[set[str], set[str]]:
        """Catalyst's classes at or above a class, and the methods that the project adds to them."""
        path = source.resolve(base)
        if is_catalysts(path):
            return {path.rpartition(".")[2]}, set()
        name = path.rpartition(".")[2] or last_name(base)
        found = [
            entry for entry in self._classes.get(name, []) if (entry[0] is source) != bool(path)
        ]
        if len(found) != 1 or depth > 8:
            return set(), set()
        home, node = found[0]
        above = [self.ancestry(home, parent, depth + 1) for parent in node.bases]
        methods = {member.name for member in node.body if isinstance(member, ast.FunctionDef)}
        return {name for ancestry in above for name in ancestry[0]}, methods.union(
            *(ancestry[1] for ancestry in above)
        )


def check_overrides(source: Source, lineage: Lineage, release: Release) -> Iterator[Finding]:
    for node in source.classes:
        above = [lineage.ancestry(source, base) for base in node.bases]
        bases = {name for ancestry in above for name in ancestry[0]}
        methods = [member for member in node.body if isinstance(member, ast.FunctionDef) and bases]
        assigned = (member.targets[0] for member in node.body if isinstance(member, ast.Assign))
        defined = {method.name for method in methods}.union(
            map(last_name, assigned), *(ancestry[1] for ancestry in above)
        )
        for method in methods:
            override = _Override(method.name, bases, defined, release)
            finding = override.refused(source.place(method))
            if not finding and method.name not in lineage.called:
                finding = override.idle(source.place(method))
            yield from source.weigh(method, finding) if finding else ()


class _Override:
    """A method of a class that descends from `bases`, and has the project's methods `defined`."""

    def __init__(self, name: str, bases: set[str], defined: set[str], release: Release) -> None:
        self._name, self._bases, self._defined, self._release = name, bases, defined, release
        self._kind = next((kind for kind in _KINDS for base in bases if base.endswith(kind)), None)

    def refused(self, place: Place) -> Finding | None:
        outermost = ["_run_experiment"] if self._release.generation == 22 else []
        if self._kind != "Runner" or self._name not in ("_run_loader", "_run_epoch", *outermost):
            return None
        cause = f"an override of `{self._name}` is refused, since Lightning owns the loop"
        fix = "move its code into a callback or the runner's batch method, and delete it"
        return Finding(place, "error", "override", cause, fix)

    def idle(self, place: Place) -> Finding | None:
        if fix := self._successor() or self._nearest_event():
            cause = f"Catalyst {self._release.name} never calls `{self._name}`"
            return Finding(place, "warning", "override", cause, fix)
        was_called = any(self._name in callers_in(self._release, base) for base in self._bases)
        if was_called and self._name[0] == "_" and self._name not in _private_words():
            cause = f"an override of `{self._name}` is refused, since bridge never calls it"
            fix = "move its code into the event method that it served"
            return Finding(place, "error", "override", cause, fix)
        return None

    def _successor(self) -> str | None:
        name, release, quirks = self._name, self._release, self._release.quirks
        if release.generation == 22 and name in ("on_stage_start", "on_stage_end") and self._kind:
            return f"override `{name.replace('stage', 'experiment')}`"
        if self._kind == "Experiment" and name.endswith("process_model_for_stage"):
            return None if getattr(quirks, "has_model_hooks", True) else "override `get_model`"
        if self._kind != "Runner":
            return None
        handler = _batch_method(release)
        # Where `predict_batch` does not train, it is still called to predict.
        rivals = {"handle_batch", "_handle_batch", *["forward"] * (handler == "predict_batch")}
        if name in rivals and handler not in self._defined:
            return f"override `{handler}`"
        hears_events = getattr(quirks, "runner_hears_events", release.generation > 20)
        if name == "_batch2device" and hears_events:
            return (
                f"override `{'_handle_device' if release.generation == 20 else 'on_batch_start'}`"
            )
        return "move it into a callback" if name in _EVENTS and not hears_events else None

    def _nearest_event(self) -> str | None:
        name = self._name
        if not self._kind or not name.startswith("on_") or name.startswith(tuple(_EVENTS)):
            return None
        nearest = difflib.get_close_matches(name.replace("begin", "start"), _EVENTS, 1, 0.8)
        return f"did you mean `{nearest[0]}`?" if nearest else None


def _batch_method(release: Release) -> str:
    if release.generation == 19:
        return release.quirks.forward_method
    if release.generation == 20:
        return "forward" if release.quirks.forward_handles_batch else "_handle_batch"
    return "handle_batch"


@functools.cache
def _private_words() -> set[str]:
    """A private method that bridge's source never names is surely not called by it."""
    files = Path(__file__).parents[1].rglob("*.py")
    texts = (file.read_text(encoding="utf-8") for file in files if file.parent.name != "checking")
    return {word for text in texts for word in re.findall(r"\b_\w+", text)}
