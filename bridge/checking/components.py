"""Whether the components that a config names exist, and take the arguments that it gives."""

import builtins
import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bridge.base.extras import is_installed
from bridge.checking import torch_sources
from bridge.checking.arguments import Call, miscounts, misfits, signature_of
from bridge.checking.catalog import Catalog, is_catalysts
from bridge.checking.configs import Outline
from bridge.checking.definitions import Definition, Meaning, own_signature
from bridge.checking.differences import Use, check_uses
from bridge.checking.findings import Finding, Place
from bridge.checking.own_imports import fault_on_path
from bridge.checking.registered import Registered
from bridge.checking.surroundings import Surroundings
from bridge.compat.detection.code import files_of
from bridge.config.sections import LOADER_KEYS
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
    """Checks one config.

    Args:
        is_complete: Whether `own` is all the code that a run of the config imports.
        roots: The folders from which it may import by path.
        is_whole: Whether no other file may add to the config.
    """

    def __init__(
        self,
        outline: Outline,
        catalog: Catalog,
        own: Registered,
        surroundings: Surroundings,
        *,
        is_complete: bool,
        roots: Sequence[Path],
        is_whole: bool,
    ) -> None:
        self._outline, self._surroundings = outline, surroundings
        self._catalog, self._own, self._roots = catalog, own, roots
        self._knows_all = is_complete and not own.may_have_more
        self._is_whole = is_whole and not outline.dialect.is_composed
        self._needs_paths = catalog.release.generation == 22 or outline.dialect.is_hydra

    def findings(self) -> Iterator[Finding]:
        yield from self._check_sections()
        yield from self._check_dialect()
        yield from self._check_data()

    def _check_dialect(self) -> Iterator[Finding]:
        dialect = self._outline.dialect
        yield from dialect.findings()
        if dialect.is_hydra:
            yield from self._surroundings.check_extra("hydra", "--hydra", dialect.place(()))
        for path in list(dialect.suggestions)[:1]:
            yield from self._surroundings.check_extra("optuna", "tune", dialect.place(path))
        for use in self._outline.study_parts() if is_installed("optuna") else ():
            yield from self._surroundings.check_component(use, self._call(use), True)

    def _check_data(self) -> Iterator[Finding]:
        """Missing arguments are left out, since paths to data often come by the command line."""
        reader = self._own.only_method("get_datasets")
        if reader is None or not self._knows_all or self._own.builds("loaders"):
            return
        signature = signature_of(reader.args, is_method=True)
        for use in self._outline.data_arguments():
            keywords = {key: None for key in use.places if key not in LOADER_KEYS}
            yield from misfits(use.name, use.place, Call(0, keywords, use.places), signature)

    def _call(self, use: Use) -> Call:
        keywords = {key: use.arguments.get(key) for key in _given(use)}
        # What Catalyst reads itself may also be an argument's name.
        supplied = [*(use.supplied or ()), *(key for key in use.places if key not in keywords)]
        is_complete = use.supplied is not None and self._is_whole
        return Call(0, keywords, use.places, is_complete, supplied=supplied)

    def _check_sections(self) -> Iterator[Finding]:
        outline = self._outline
        for kind, finding in outline.gaps():
            if self._is_whole and not self._own.builds(kind):
                yield finding if self._knows_all else finding.softened()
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
                is_own = use.name in self._own.names and not outline.dialect.is_hydra
                check = self._check_own if is_own else self._check_component
                for finding in check(use):
                    yield finding.softened() if self._is_own_reading(use) else finding
        decay = (use for use in uses if use.arguments.get("decouple_weight_decay") is False)
        for use in uses if not any(decay) else ():
            if use.name == "optimizer_params":
                yield from check_uses([replace(use, name="decoupled")], self._catalog.release)

    def _is_own_reading(self, use: Use) -> bool:
        return self._catalog.release.generation < 22 and self._own.builds(use.kind)

    def _check_own(self, use: Use) -> Iterator[Finding]:
        found = self._own.plain_class(use.name)
        is_built_in = use.name in self._catalog.definitions or any(
            use.name in torch_sources.classes_in(module) for module in _TORCH
        )
        if found is None or is_built_in or not self._knows_all or self._is_own_reading(use):
            return
        if self._own.is_forgotten(use.name):
            cause = f"the project defines `{use.name}`, but does not register it"
            fix = "add it to Catalyst's registry, where the expdir's `__init__.py` is run"
            yield Finding(use.place, "error", "unknown-name", cause, fix)
        elif use.kind in _CALLED_AS_WRITTEN and not self._own.builds("from_params"):
            yield from self._check_definition(found, use)

    def _check_definition(self, meaning: Meaning, use: Use) -> Iterator[Finding]:
        callee = self._surroundings.definitions.callee(meaning)
        if isinstance(callee, Definition):
            if not self._is_own_reading(use) and use.supplied is not None:
                self._surroundings.built.append(callee)
            yield from misfits(use.name, use.place, self._call(use), own_signature(callee))
        elif origin := self._catalog.origin(callee):
            yield from self._check_needs(origin.name, use)
            yield from self._catalog.check_call(origin.name, self._call(use), use.place)

    def _check_own_path(self, root: Path, path: str, use: Use) -> Iterator[Finding]:
        surroundings, parts = self._surroundings, path.split(".")
        if fault := fault_on_path(root, parts, surroundings.files):
            yield Finding(use.place, "error", "unknown-name", *fault)
        elif not self._own.builds("from_params"):
            yield from self._check_definition(surroundings.definitions.at(root, parts), use)

    def _root_of(self, path: str) -> Path | None:
        roots = (root for root in self._roots if any(map(Path.is_file, files_of(path, [root]))))
        return next(roots, None)

    def _check_needs(self, name: str, use: Use) -> Iterator[Finding]:
        yield from self._surroundings.check_needs(name, use.place, not self._is_own_reading(use))

    def _check_component(self, named: Use) -> Iterator[Finding]:
        module, _, name = named.name.rpartition(".")
        use, is_path = replace(named, name=name), self._outline.has_targets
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
            yield from self._surroundings.check_component(named, self._call(use), is_certain)
        elif is_path and module.startswith("catalyst."):
            if finding := self._catalog.check_path(named.name, use.place):
                yield finding
            elif self._catalog.origin(named.name):
                yield from self._check_arguments(use)
        elif is_path and module in _TORCH:
            yield from self._check_torch(module, use)
        elif is_path and (root := self._root_of(named.name)):
            yield from self._check_own_path(root, named.name, use)
        elif is_path and module not in ("F", "C"):
            is_certain = not (self._is_own_reading(use) or self._own.may_have_more)
            yield from self._surroundings.check_component(named, self._call(use), is_certain)

    def _check_bare(self, use: Use) -> Iterator[Finding]:
        catalog = self._catalog
        home = next(
            (prefix for prefix in _TORCH if use.name in torch_sources.classes_in(prefix)), None
        )
        origins = sorted(catalog.definitions.get(use.name, ()), key=str)
        if self._needs_paths:
            if not hasattr(builtins, use.name):
                cause = f"nothing is registered as `{use.name}`"
                fix = "give its full import path: Hydra and 22.x know no built-in names"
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
        yield from self._check_needs(use.name, use)
        if use.name not in _SELF_BUILDING:
            yield from self._catalog.check_call(use.name, self._call(use), use.place)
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
        call = self._call(use)
        if known and call.keywords.keys() <= {*known, "verbose"}:
            signature = self._surroundings.signature(f"{module}.{use.name}")
            yield from miscounts(use.name, use.place, call, signature) if signature else ()


def _check_values(use: Use, annotations: Mapping[str, str], module: str) -> Iterator[Finding]:
    replaced = ["lr"] if use.arguments.get("lr_linear_scaling") else []
    for name in (key for key in _given(use) if key in annotations and key not in replaced):
        if fault := judge_argument(module, name, use.arguments[name], annotations[name]):
            yield _wrong_type(use.places[name], fault)


def _wrong_type(place: Place, fault: Fault) -> Finding:
    finding = Finding(place, "error", "wrong-type", fault.problem, fault.fix)
    return finding if fault.is_certain else finding.softened()


def _given(use: Use) -> list[str]:
    return [
        place
        for place in use.places
        if not place.startswith("_") and place not in _READ_BY_CATALYST
    ]
