"""Whether the components that a config names exist, and take the arguments that it gives."""

import ast
import builtins
import difflib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from bridge.checking import torch_sources
from bridge.checking.catalog import Catalog, is_catalysts
from bridge.checking.configs import Outline
from bridge.checking.differences import Use, check_uses
from bridge.checking.findings import Finding, Place
from bridge.checking.registered import Registered
from bridge.checking.sources import Source
from bridge.checking.surroundings import Surroundings
from bridge.config.values import Fault, judge_argument
from bridge.errors import suggest
from bridge.libraries.prefixes import LIBRARY_OF_PREFIX

_READ_BY_CATALYST = {
    *("args", "kwargs", "layerwise_params", "lr_linear_scaling", "no_bias_weight_decay"),
    *("load_from_previous_stage", "optimizer_key", "meta_factory"),
}
# These have a `get_from_params`, which takes other arguments than the class.
_SELF_BUILDING = {"Lookahead", "Hydra"}
# A run reads these from the classes, which `check` cannot import without torch.
_CATALYST_TYPES = {
    **dict.fromkeys(("num_epochs", "patience", "save_n_best", "accumulation_steps"), "int"),
    **dict.fromkeys(("num_steps", "warmup_steps", "decay_steps", "num_classes"), "int"),
    **dict.fromkeys(("lr", "weight_decay", "momentum", "eps", "init_lr", "final_lr"), "float"),
    **dict.fromkeys(("min_delta", "multiplier", "threshold", "margin"), "float"),
    **dict.fromkeys(("betas", "lr_range", "momentum_range"), "Sequence[float]"),
    **dict.fromkeys(("minimize", "minimize_valid_metric"), "bool"),
}
_TORCH = ("torch.optim.lr_scheduler", "torch.optim", "torch.nn")
_CALLED_AS_WRITTEN = ("model", "criterion", "callback", "callbacks", "optimizer", "scheduler")


class ComponentCheck:
    """`is_complete` says that `own` is all the code that a run of the config imports."""

    def __init__(
        self,
        catalog: Catalog,
        own: Registered,
        is_complete: bool,
        module_named: Callable[[str], Source | None],
        surroundings: Surroundings,
    ) -> None:
        self._surroundings = surroundings
        self._catalog, self._own, self._module_named = catalog, own, module_named
        self._knows_all = is_complete and not own.may_have_more

    def findings(self, outline: Outline) -> Iterator[Finding]:
        yield from outline.unread_keys()
        for kind, where, fault in outline.wrong_settings():
            finding = _wrong_type(Place.parse(where), fault)
            readers = ("stage", "state") if kind == "state" else (kind,)
            yield finding.softened() if any(map(self._own.builds, readers)) else finding
        uses = [use for use in outline.uses() if "{{" not in use.name]
        runner = next((use.name for use in uses if use.kind == "runner"), "")
        for use in uses:
            if use.name.startswith("."):
                if is_catalysts(runner):
                    yield from self._check_arguments(use)
                    yield from check_uses([use], self._catalog.release)
            elif not use.kind:
                yield from check_uses([use], self._catalog.release)
            else:
                check = self._check_own if use.name in self._own.names else self._check_component
                for finding in check(use):
                    yield finding.softened() if self._is_own_reading(use) else finding
        decay = (use for use in uses if use.arguments.get("decouple_weight_decay") is False)
        for use in uses if not any(decay) else ():
            if use.name == "optimizer_params":
                yield from check_uses([replace(use, name="decoupled")], self._catalog.release)

    def _is_own_reading(self, use: Use) -> bool:
        return self._catalog.release.generation < 22 and self._own.builds(use.kind)

    def _check_own(self, use: Use) -> Iterator[Finding]:
        node = self._own.plain_class(use.name)
        is_built_in = use.name in self._catalog.definitions or any(
            use.name in torch_sources.classes_in(module) for module in _TORCH
        )
        if node is None or is_built_in or not self._knows_all or self._is_own_reading(use):
            return
        if self._own.is_forgotten(use.name):
            cause = f"the project defines `{use.name}`, but does not register it"
            fix = "add it to Catalyst's registry, where the expdir's `__init__.py` is run"
            yield Finding(use.place, "error", "unknown-name", cause, fix)
        elif use.kind in _CALLED_AS_WRITTEN and not self._own.builds("from_params"):
            yield from _check_constructor(node, use)

    def _check_component(self, named: Use) -> Iterator[Finding]:
        module, _, name = named.name.rpartition(".")
        use, is_path = replace(named, name=name), self._catalog.release.generation >= 21
        if not module or is_catalysts(module):
            yield from check_uses([use], self._catalog.release)
        if not module:
            # Code that was not seen may register a class of its own under any name.
            yield from (
                finding if self._knows_all else finding.softened()
                for finding in self._check_bare(use)
            )
        elif module.partition(".")[0] in LIBRARY_OF_PREFIX:
            is_certain = not self._is_own_reading(use)
            yield from self._surroundings.check_component(named, _given(use), is_certain)
        elif is_path and module.startswith("catalyst."):
            if finding := self._catalog.check_path(named.name, use.place):
                yield finding
            elif self._catalog.origin(named.name):
                yield from self._check_arguments(use)
        elif is_path and module in _TORCH:
            yield from self._check_torch(module, use)
        elif is_path and (source := self._module_named(module)):
            yield from _check_defined(source, use)
        elif is_path and module not in ("F", "C"):
            is_certain = not (self._is_own_reading(use) or self._own.may_have_more)
            yield from self._surroundings.check_component(named, _given(use), is_certain)

    def _check_bare(self, use: Use) -> Iterator[Finding]:
        catalog = self._catalog
        home = next(
            (prefix for prefix in _TORCH if use.name in torch_sources.classes_in(prefix)), None
        )
        origins = sorted(catalog.definitions.get(use.name, ()), key=str)
        if catalog.release.generation == 22:
            if not hasattr(builtins, use.name):
                cause = f"nothing is registered as `{use.name}`"
                fix = "give its full import path: the registry of 22.x starts empty"
                yield Finding(use.place, "error", "unknown-name", cause, fix)
        elif origins and not home:
            refusals = [catalog.check_served(origin, use.place) for origin in origins]
            yield from filter(None, refusals[:1]) if all(refusals) else self._check_arguments(use)
        elif home and not origins:
            yield from self._check_torch(home, use)
        elif not home and (catalog.release.generation < 21 or use.name[:1].isupper()):
            yield from self._report_unknown(use)

    def _report_unknown(self, use: Use) -> Iterator[Finding]:
        torch_own = [name for prefix in _TORCH for name in torch_sources.classes_in(prefix)]
        if not torch_own or use.name in torch_sources.classes_in("torch.utils.data"):
            return
        fix = suggest(use.name, [*self._catalog.definitions, *self._own.names, *torch_own])
        if not fix.startswith("did you mean"):
            fix = "define and register it in the project's code, and check that code too"
        cause = f"neither Catalyst {self._catalog.release.name} nor the project has `{use.name}`"
        yield Finding(use.place, "error", "unknown-name", cause, fix)

    def _check_arguments(self, use: Use) -> Iterator[Finding]:
        for argument in _given(use) if use.name not in _SELF_BUILDING else ():
            yield from self._catalog.check_argument(use.name, argument, use.places[argument])
        yield from _check_values(use, _CATALYST_TYPES, "bridge")

    def _check_torch(self, module: str, use: Use) -> Iterator[Finding]:
        classes = torch_sources.classes_in(module)
        # PyTorch has more names than its source shows at a glance, so only a near miss counts.
        nearest = difflib.get_close_matches(use.name, classes, 1, 0.85)
        if nearest and use.name not in classes and use.name[:1].isupper():
            cause, fix = f"`{module}` has no `{use.name}`", f"did you mean `{nearest[0]}`?"
            yield Finding(use.place, "error", "unknown-name", cause, fix)
        known = torch_sources.parameters_of(module, use.name)
        yield from _check_values(use, known or {}, module)
        for argument in (key for key in _given(use) if known and key not in known):
            place, cause = use.places[argument], f"`{use.name}` has no argument `{argument}`"
            if argument == "verbose" and module.endswith("lr_scheduler"):
                fix = "nothing: it only printed, and bridge leaves it out"
                yield Finding(place, "note", "dependency", f"{cause} today", fix)
            else:
                fix = suggest(argument, known or ())
                yield Finding(place, "error", "unknown-argument", cause, fix)


def _check_values(use: Use, annotations: Mapping[str, str], module: str) -> Iterator[Finding]:
    replaced = ["lr"] if use.arguments.get("lr_linear_scaling") else []
    for name in (key for key in _given(use) if key in annotations and key not in replaced):
        if fault := judge_argument(module, name, use.arguments[name], annotations[name]):
            yield _wrong_type(use.places[name], fault)


def _wrong_type(place: Place, fault: Fault) -> Finding:
    finding = Finding(place, "error", "wrong-type", fault.problem, fault.fix)
    return finding if fault.is_certain else finding.softened()


def _check_defined(source: Source, use: Use) -> Iterator[Finding]:
    if source.path.name != "__init__.py" and not source.names & {use.name, "*", "__getattr__"}:
        cause = f"{source.path} has no `{use.name}`"
        fix = suggest(use.name, (node.name for node in source.classes))
        yield Finding(use.place, "error", "unknown-name", cause, fix)


def _check_constructor(node: ast.ClassDef, use: Use) -> Iterator[Finding]:
    """Only where the class is as it is written: a decorator other than a registry's may wrap it."""
    is_wrapped = any("regist" not in ast.unparse(one).lower() for one in node.decorator_list)
    for member in node.body if not is_wrapped else ():
        match member:
            case ast.FunctionDef("__init__", ast.arguments(kwarg=None) as taken, decorator_list=[]):
                known = [argument.arg for argument in (*taken.args[1:], *taken.kwonlyargs)]
                for key in (key for key in _given(use) if key not in known):
                    cause = f"`{use.name}` has no argument `{key}`"
                    fix = suggest(key, known)
                    yield Finding(use.places[key], "error", "unknown-argument", cause, fix)


def _given(use: Use) -> list[str]:
    return [
        place
        for place in use.places
        if not place.startswith("_") and place not in _READ_BY_CATALYST
    ]
