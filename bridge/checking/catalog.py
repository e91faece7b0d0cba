"""Whether a release, as bridge serves it, has a name and takes an argument."""

import functools
from collections.abc import Collection, Iterator

from bridge.checking import torch_sources
from bridge.checking.findings import Finding, Place
from bridge.compat.detection.clues import _history, having, within
from bridge.compat.names import LeftOut, Origin, table_of
from bridge.compat.releases import RELEASES, Release
from bridge.errors import suggest


class Catalog:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.table = table_of(release.generation)
        self.names = functools.cache(self.table.names)

    def follow(self, dotted_name: str) -> tuple[str, list[str]]:
        """The last module on a path under `catalyst`, and the parts after it."""
        module, *rest = dotted_name.split(".")
        while rest:
            origin = self.names(module).get(rest[0])
            inner = origin.module if origin and not origin.name else f"{module}.{rest[0]}"
            # `accuracy` may be both a function and the module that an import goes through.
            is_definition = origin and origin.name and len(rest) == 1
            if is_definition or not self.table.has_module(inner):
                break
            module, rest = inner, rest[1:]
        return module, rest

    def origin(self, dotted_name: str) -> Origin | None:
        """The definition at exactly this path, if it is Catalyst's own."""
        if not is_catalysts(dotted_name):
            return None
        module, rest = self.follow(dotted_name)
        origin = self.names(module).get(rest[0]) if len(rest) == 1 else None
        return origin if origin and origin.name and is_catalysts(origin.module) else None

    def check_path(self, dotted_name: str, place: Place) -> Finding | None:
        module, rest = self.follow(dotted_name)
        if not rest or rest[0] == "*" or rest[0].startswith("__"):
            return None
        if origin := self.names(module).get(rest[0]):
            return self.check_served(origin, place)
        starred = [torch_sources.classes_in(it) for it in self.table.starred(module)]
        if any(not it or rest[0] in it or rest[0].islower() for it in starred):
            return None
        cause = f"Catalyst {self.release.name} has no `{module}.{rest[0]}`"
        known = [name for it in starred for name in it]
        return Finding(place, "error", "unknown-name", cause, self._advice(module, rest, known))

    def check_served(self, origin: Origin, place: Place) -> Finding | None:
        entry = self.table.serve(origin, self.release) if origin.name else None
        if isinstance(entry, LeftOut) and not origin.name.startswith("__"):
            return Finding(place, "error", "left-out", f"`{origin}` is left out", entry.advice)
        return None

    def _advice(self, module: str, rest: list[str], foreign: list[str]) -> str:
        advice = []
        if homes := [it for it in self.table.modules if rest[-1] in self.names(it)]:
            advice.append(f"import `{rest[-1]}` from `{min(homes, key=len)}`")
        if others := having(".".join([module, *rest]))[1]:
            advice.append(
                f"if the project is for {_span(others)}, name its release with --catalyst"
            )
        inner = [it.rpartition(".") for it in self.table.modules]
        known = [*self.names(module), *foreign, *(it[2] for it in inner if it[0] == module)]
        return "; or, ".join(advice) or suggest(rest[0], known)

    @functools.cached_property
    def definitions(self) -> dict[str, set[Origin]]:
        """Catalyst's own definitions by their bare names, as configs give them."""
        found: dict[str, set[Origin]] = {}
        for module in self.table.modules:
            for name, origin in self.names(module).items():
                if origin.name and is_catalysts(origin.module):
                    found.setdefault(name, set()).add(origin)
        return found

    def check_argument(self, name: str, argument: str, place: Place) -> Iterator[Finding]:
        """`name` is a class, a function or a runner's `.method`."""
        signatures = _signatures(name)
        here = [it for it, releases in signatures if self.release in releases]
        taking = {one for it, releases in signatures if {argument, "**"} & it for one in releases}
        if not here or self.release in taking:
            return
        cause = f"`{name.lstrip('.')}` has no argument `{argument}` in Catalyst {self.release.name}"
        fix = suggest(argument, frozenset().union(*here))
        if taking:
            fix = f"if the project is for {_span(taking)}, say so with --catalyst; else {fix}"
        finding = Finding(place, "error", "unknown-argument", cause, fix)
        # One face serves a whole generation, and mostly takes the arguments of all its releases.
        is_near = any(it.generation == self.release.generation for it in taking)
        yield finding.softened() if is_near else finding


catalog_of = functools.cache(Catalog)


def is_catalysts(dotted_name: str) -> bool:
    return dotted_name.partition(".")[0] == "catalyst"


@functools.cache
def _signatures(name: str) -> list[tuple[frozenset[str], frozenset[Release]]]:
    """The keywords of each recorded signature, with `**` for any, and the releases that had it."""
    found = []
    for text, spans in _history().get(f"{name}()", {}).items():
        words = (it.strip().partition("=")[0] for it in text.split(","))
        keywords = {"**" if it.startswith("**") else it for it in words}
        found.append(
            (frozenset(it for it in keywords if it == "**" or it.isidentifier()), within(spans))
        )
    return found


def _span(releases: Collection[Release]) -> str:
    names = [it.name for it in RELEASES if it in releases]
    return names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"
