"""The components that a config names, and the arguments that it gives them."""

from collections.abc import Iterator, Mapping
from typing import Any

from bridge.checking import torch_sources
from bridge.checking.catalog import Catalog, is_catalysts
from bridge.checking.dependencies import check_removed
from bridge.checking.differences import Use, check_uses
from bridge.checking.findings import Finding, Place
from bridge.checking.registered import Registered
from bridge.config.config import Config, KeyPath
from bridge.errors import suggest

# Up to 20.x: the key that names a component, and the section in which it does so.
_NAMING_KEYS = {
    "callback": "callbacks_params",
    "criterion": "criterion_params",
    "optimizer": "optimizer_params",
    "scheduler": "scheduler_params",
    "model": "model_params",
    "transform": "transform_params",
}
_SECTIONS = {"args", "data_params", "optimizer_params", "runner_params", "scheduler"}
_READ_BY_CATALYST = {
    "layerwise_params",
    "lr_linear_scaling",
    "no_bias_weight_decay",
    "load_from_previous_stage",
}
_TORCH = ("torch.optim.lr_scheduler", "torch.nn.modules.loss", "torch.optim")
_ALBUMENTATIONS = ("A", "albu", "albumentations")


class ConfigCheck:
    """`is_complete` says that the code which the config refers to was found."""

    def __init__(
        self, config: Config, catalog: Catalog, own: Registered, is_complete: bool
    ) -> None:
        self._config, self._catalog, self._own = config, catalog, own
        self._knows_all = is_complete and not own.is_open

    def findings(self) -> Iterator[Finding]:
        uses = []
        for path, mapping in self._config.mappings():
            if path and path[-1] in _SECTIONS:
                uses.append(self._use(path[-1], path, mapping, path))
            if path[-2:-1] == ("run",) and isinstance(mapping.get("_call_"), str):
                uses.append(self._use(f".{mapping['_call_']}", path, mapping, path))
            key = self._naming_key(path, mapping)
            if key and "{{" not in (name := mapping[key]) and name not in self._own.names:
                use = self._use(name.rpartition(".")[2], path, mapping, (*path, key))
                yield from self._check_component(name, key, use)
                uses += [use] if "." not in name or is_catalysts(name) else []
        yield from check_uses(uses, self._catalog.release)

    def _naming_key(self, path: KeyPath, mapping: Mapping[Any, Any]) -> str | None:
        if self._catalog.release.generation >= 21:
            return "_target_" if isinstance(mapping.get("_target_"), str) else None
        for key, section in _NAMING_KEYS.items():
            if isinstance(mapping.get(key), str) and section in path:
                below = path[path.index(section) + 1 :]
                if key == "transform" or len(below) == self._depth(path, section):
                    return key
        return None

    def _depth(self, path: KeyPath, section: str) -> int:
        """How far below its section a component is named; deeper keys are its arguments."""
        node = self._config.data
        for key in path[: path.index(section) + 1]:
            node = node[key]
        is_keyed = isinstance(node, Mapping) and node.get("_key_value")
        return int(section == "callbacks_params" or bool(is_keyed))

    def _use(self, name: str, path: KeyPath, mapping: Mapping[Any, Any], named_at: KeyPath) -> Use:
        places = {str(key): Place.parse(self._config.locate((*path, key))) for key in mapping}
        return Use(name, mapping, Place.parse(self._config.locate(named_at)), places)

    def _check_component(self, name: str, key: str, use: Use) -> Iterator[Finding]:
        prefix = name.rpartition(".")[0]
        if prefix.partition(".")[0] in _ALBUMENTATIONS:
            yield from filter(None, [check_removed(f"albumentations.{use.name}", use.place)])
        elif prefix.startswith("catalyst.") and key == "_target_":
            if finding := self._catalog.check_path(name, use.place):
                yield finding
            elif self._catalog.origin(name):
                yield from self._check_arguments(key, use)
        elif not prefix:
            yield from self._check_bare_name(key, use)
        elif prefix in _TORCH or prefix == "torch.nn":
            yield from self._check_torch(_TORCH[1] if prefix == "torch.nn" else prefix, key, use)

    def _check_bare_name(self, key: str, use: Use) -> Iterator[Finding]:
        home = next((it for it in _TORCH if use.name in torch_sources.classes_in(it)), None)
        findings: list[Finding] = []
        if origins := self._catalog.definitions.get(use.name):
            refusals = [
                self._catalog.check_served(it, use.place) for it in sorted(origins, key=str)
            ]
            if not home:
                findings += (
                    filter(None, refusals[:1]) if all(refusals) else self._check_arguments(key, use)
                )
        elif home:
            findings += self._check_torch(home, key, use)
        elif key != "_target_" or use.name[:1].isupper():
            findings += self._check_unknown(use)
        # Code that was not seen may register a class of its own under any name.
        yield from (it if self._knows_all else it.softened() for it in findings)

    def _check_unknown(self, use: Use) -> Iterator[Finding]:
        torch_own = torch_sources.classes_in("torch.nn.modules")
        if use.name in torch_own or use.name.endswith(("Sampler", "DataLoader")) or not torch_own:
            return
        theirs = (name for it in _TORCH for name in torch_sources.classes_in(it))
        fix = suggest(use.name, [*self._catalog.definitions, *self._own.names, *theirs])
        if not fix.startswith("did you mean"):
            fix = "define and register it in the project's code, and check that code too"
        cause = f"neither Catalyst {self._catalog.release.name} nor the project has `{use.name}`"
        yield Finding(use.place, "error", "unknown-name", cause, fix)

    def _check_arguments(self, key: str, use: Use) -> Iterator[Finding]:
        """Models and datasets may be built by `get_from_params`, which takes other arguments."""
        if key != "model" and use.name.endswith(("Callback", "Loss", "Runner", "Logger")):
            for argument in _given(key, use):
                yield from self._catalog.check_argument(use.name, argument, use.places[argument])

    def _check_torch(self, module: str, key: str, use: Use) -> Iterator[Finding]:
        known = torch_sources.parameters_of(module, use.name)
        for argument in _given(key, use):
            if known is None or argument in known:
                continue
            place, cause = use.places[argument], f"`{use.name}` has no argument `{argument}`"
            if argument == "verbose" and module.endswith("lr_scheduler"):
                yield Finding(
                    place, "note", "dependency", f"{cause} today", "nothing; bridge leaves it out"
                )
            else:
                yield Finding(place, "error", "unknown-argument", cause, suggest(argument, known))


def _given(key: str, use: Use) -> list[str]:
    names = (it for it in use.places if not it.startswith("_"))
    return [it for it in names if it not in (key, "args", "kwargs", *_READ_BY_CATALYST)]
