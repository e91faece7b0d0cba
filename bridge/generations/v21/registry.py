"""`catalyst.registry`: one registry for all components, which falls back on import paths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.utils.data import DataLoader, sampler

from bridge import releases
from bridge.config.libraries import albumentations_names
from bridge.config.registry import factories_in
from bridge.config.targets import TargetRegistry
from bridge.generations.v21.release import quirks
from bridge.releases import serving

_ALBUMENTATIONS = ("A.", "albu.", "albumentations.")
_TRANSFORM_PREFIXES = ("transform.", "catalyst.", "C.")
_MODULES = """
    core.callback core.runner core.engine core.logger callbacks runners engines loggers
    {contrib} contrib.models {other_contrib} data data.sampler data.dataset contrib.datasets
"""
_FLAT = "contrib.optimizers contrib.schedulers contrib.losses contrib.layers"
_NESTED = "contrib.nn.optimizers contrib.nn.schedulers contrib.nn.criterion contrib.nn.modules"


@dataclass(frozen=True)
class _Served:
    """A name of Catalyst's that is imported only when a config asks for it."""

    path: str

    def load(self) -> Any:
        return serving.served(21, self.path)


def _served(module: str, prefixes: tuple[str, ...] = ("",)) -> Iterator[tuple[str, _Served]]:
    has_functions = module.startswith(("data", "contrib.models"))
    for name in serving.names_in(21, f"catalyst.{module}"):
        if name[0].isupper() or (has_functions and not name.startswith("_")):
            yield from ((prefix + name, _Served(f"{module}.{name}")) for prefix in prefixes)


def _prefixed(prefix: str, factories: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: factory for name, factory in factories.items()}


def _built_in() -> dict[str, Any]:
    names: dict[str, Any] = {}
    own, other = (_NESTED, _FLAT) if quirks().contrib_under_nn else (_FLAT, _NESTED)
    for module in reversed(_MODULES.format(contrib=own, other_contrib=other).split()):
        names.update(_served(module))
    names.update(_served("data.transforms", _TRANSFORM_PREFIXES))
    names.update({name: kind for name, kind in factories_in(sampler).items() if name != "Sampler"})
    clippers = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_")
    names.update({name: getattr(torch.nn.utils, name.rstrip("_") + "_") for name in clippers})
    return {**names, **_prefixed("F.", factories_in(functional)), "DataLoader": DataLoader}


class ComponentRegistry(TargetRegistry):
    """Knows Catalyst's own components and PyTorch's, and albumentations where it is installed."""

    _loaded_for: releases.Release | None = None

    def get_from_params(self, /, *, shared_params: Any = None, **kwargs: Any) -> Any:
        """Early releases build the outermost `_target_` alone, and without one give None."""
        if quirks().nested_targets:
            return super().get_from_params(shared_params=shared_params, **kwargs)
        if kwargs.get(self.name_key) is None:
            return None
        return self.get_instance(**{**(shared_params or {}), **kwargs})

    def len(self) -> int:
        return len(self)

    def _built_ins(self) -> dict[str, Any]:
        if self._loaded_for != releases.current(21):
            self._built_in, self._loaded_for = None, releases.current(21)
        return super()._built_ins()

    def get(self, name: str | None) -> Any:  # type: ignore[override]
        found = super().get(name)
        return found.load() if isinstance(found, _Served) else found

    def _missing(self, name: Any) -> Any:
        if isinstance(name, str) and name.startswith(_ALBUMENTATIONS):
            if found := albumentations_names(_ALBUMENTATIONS).get(name):
                return found
        elif isinstance(name, str) and name.startswith("F."):
            name = f"torch.nn.functional.{name.removeprefix('F.')}"
        elif isinstance(name, str) and name.isidentifier() and name[0].isupper():
            return super(TargetRegistry, self)._missing(name)  # suggests a registered name
        return super()._missing(name)


REGISTRY = ComponentRegistry(built_in=_built_in)
Registry = REGISTRY.add
