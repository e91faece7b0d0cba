"""Whether a release, as bridge serves it, has a name and takes an argument."""

import ast
import functools
import inspect
from collections.abc import Collection, Iterator

from bridge.checking import torch_sources
from bridge.checking.arguments import Call, miscounts, signature_of
from bridge.checking.findings import Finding, Place
from bridge.compat.detection.clues import having, history, within
from bridge.errors import suggest
from bridge.releases import RELEASES, Release
from bridge.releases.names import LeftOut, Origin, table_of

_RENAMED = {
    "accuracy_args": "topk_args topk",
    "topk_args": "topk",
    "main_metric": "valid_metric",
    "minimize_metric": "minimize_valid_metric",
    "state_kwargs": "stage_kwargs",
    "loss_key": "metric_key",
    "save_n_best": "topk",
}
# In these generations, bridge needs fewer arguments than Catalyst did, or takes more.
_LENIENT = {
    19: """Callback FocalLossMultiClass ImageReader LambdaReader MaskReader PathsDataset
        ScalarReader""",
    20: "BaseExperiment Experiment OptunaCallback precision_recall_fbeta_support process_callbacks",
    21: "ILogger Registry SharedDataParallelFairScaleEngine",
    22: "ISchedulerCallback",
}
# Catalyst 21.x required `model`, but bridge's runner may bring its own.
_ALSO_FITS = {(21, ".train"): "*, loaders, model=0, **others"}


class Catalog:
    """The names of one release, from the tables that the import hook and detection read."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.table = table_of(release.generation)
        self.names = functools.cache(self.table.names)

    def follow(self, dotted_name: str) -> tuple[str, list[str]]:
        """The last module on a path under `catalyst`, and the parts after it."""
        top, *rest = dotted_name.split(".")
        ends = list(self._ends(top, rest))
        found = (end for end in ends if not end[1] or end[1][0] in self.names(end[0]))
        return next(found, ends[0])

    def _ends(self, module: str, rest: list[str]) -> Iterator[tuple[str, list[str]]]:
        """A part may be a submodule, as `import` reads it, and also another thing of that name."""
        origin = self.names(module).get(rest[0]) if rest else None
        inner = [f"{module}.{part}" for part in rest[:1]]
        inner += [origin.module] if origin and not origin.name else []
        inner = list(filter(self.table.has_module, inner))
        if not inner or (origin and origin.name and len(rest) == 1):
            yield module, rest
        for candidate in inner:
            yield from self._ends(candidate, rest[1:])

    def origin(self, dotted_name: str) -> Origin | None:
        """The definition at exactly this path, if it is Catalyst's own."""
        if not is_catalysts(dotted_name):
            return None
        module, rest = self.follow(dotted_name)
        origin = self.names(module).get(rest[0]) if len(rest) == 1 else None
        return origin if origin and origin.name and is_catalysts(origin.module) else None

    def origin_on(self, dotted_name: str) -> Origin | None:
        """The definition that a path ends at or goes through."""
        module, rest = self.follow(dotted_name)
        return self.names(module).get(rest[0]) if rest else None

    def check_path(self, dotted_name: str, place: Place) -> Finding | None:
        module, rest = self.follow(dotted_name)
        if not rest or rest[0] == "*" or ".__" in dotted_name:
            return None
        if origin := self.origin_on(dotted_name):
            return self.check_served(origin, place)
        starred = [torch_sources.classes_in(origin) for origin in self.table.starred(module)]
        if any(not origin or rest[0] in origin or rest[0].islower() for origin in starred):
            return None
        cause = f"Catalyst {self.release.name} has no `{module}.{rest[0]}`"
        if rest[0].startswith("_"):
            cause = f"bridge does not serve the private name `{module}.{rest[0]}`"
            return Finding(place, "error", "left-out", cause, "copy it into your project")
        known = [name for origin in starred for name in origin]
        return Finding(place, "error", "unknown-name", cause, self._advice(module, rest, known))

    def check_served(self, origin: Origin, place: Place) -> Finding | None:
        entry = self.table.serve(origin, self.release) if origin.name else None
        if isinstance(entry, LeftOut) and not origin.name.startswith("__"):
            return Finding(place, "error", "left-out", f"`{origin}` is left out", entry.advice)
        return None

    def _advice(self, module: str, rest: list[str], foreign: list[str]) -> str:
        advice = []
        if homes := [module for module in self.table.modules if rest[-1] in self.names(module)]:
            advice.append(f"import `{rest[-1]}` from `{min(homes, key=len)}`")
        had, others = having(".".join([module, *rest]))
        if others and had.count(".") > module.count("."):
            advice.append(_other_release(others))
        inner = [module.rpartition(".") for module in self.table.modules]
        known = [*self.names(module), *foreign, *(name[2] for name in inner if name[0] == module)]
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

    def check_call(self, name: str, call: Call, place: Place) -> Iterator[Finding]:
        """`name` is a class, a function or a runner's `.method`."""
        unknown = [
            finding
            for keyword in call.keywords
            for finding in self._check_argument(name, keyword, call.places[keyword])
        ]
        # One package serves a whole generation, so a call may fit any of its signatures.
        faults = [
            list(miscounts(name.lstrip("."), place, call, signature))
            for signature in self.signatures(name)
        ]
        yield from unknown or (faults[0] if faults and all(faults) else ())

    def signatures(self, name: str) -> list[inspect.Signature]:
        """Those of the generation, with this release's first. None if it has no recorded one."""
        variants = [(text, within(spans)) for text, spans in history().get(f"{name}()", {}).items()]
        here = [text for text, releases in variants if self.release in releases]
        generation = self.release.generation
        near = [
            text
            for text, releases in variants
            if any(release.generation == generation for release in releases)
        ]
        if not here or name in _LENIENT[generation].split():
            return []
        near += filter(None, [_ALSO_FITS.get((generation, name))])
        return list(map(_parsed, dict.fromkeys([*here, *near])))

    def _check_argument(self, name: str, argument: str, place: Place) -> Iterator[Finding]:
        signatures = _signatures(name)
        here = [parameters for parameters, releases in signatures if self.release in releases]
        taking = {
            release
            for parameters, releases in signatures
            if {argument, "**"} & parameters
            for release in releases
        }
        if not here or self.release in taking:
            return
        cause = f"`{name.lstrip('.')}` has no argument `{argument}` in Catalyst {self.release.name}"
        fix = _replacement(argument, frozenset().union(*here) - {"**"})
        if taking:
            fix = f"{fix}; or, {_other_release(taking)}"
        finding = Finding(place, "error", "unknown-argument", cause, fix)
        # One package serves a whole generation, and mostly takes the arguments of all its releases.
        is_near = any(release.generation == self.release.generation for release in taking)
        yield finding.softened() if is_near else finding


catalog_of = functools.cache(Catalog)


def is_catalysts(dotted_name: str) -> bool:
    return dotted_name.partition(".")[0] == "catalyst"


@functools.cache
def _signatures(name: str) -> list[tuple[frozenset[str], frozenset[Release]]]:
    """The keywords of each recorded signature, with `**` for any, and the releases that had it."""
    found = []
    for text, spans in history().get(f"{name}()", {}).items():
        words = (word.strip().partition("=")[0] for word in text.split(","))
        keywords = {"**" if word.startswith("**") else word for word in words}
        found.append(
            (
                frozenset(
                    keyword for keyword in keywords if keyword == "**" or keyword.isidentifier()
                ),
                within(spans),
            )
        )
    return found


@functools.cache
def _parsed(parameters: str) -> inspect.Signature:
    function = ast.parse(f"def function({parameters}): ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    return signature_of(function.args)


def _replacement(argument: str, known: Collection[str]) -> str:
    if argument == "output_key" and "target_key" in known:
        return "write the predictions as `input_key`, and the targets as `target_key`"
    renamed = (new for new in _RENAMED.get(argument, "").split() if new in known)
    return next((f"write `{other}`" for other in renamed), suggest(argument, known))


def _other_release(releases: Collection[Release]) -> str:
    names = [release.name for release in RELEASES if release in releases]
    span = " to ".join(dict.fromkeys([names[0], names[-1]]))
    return f"if the project is for {span}, name its release with --catalyst"
