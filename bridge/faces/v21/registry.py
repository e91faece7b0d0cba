"""`catalyst.registry`: one registry for everything, which falls back on import paths."""

import importlib
from typing import Any

import torch

from bridge.compat import releases
from bridge.config.libraries import albumentations_names
from bridge.config.registry import factories_in
from bridge.config.targets import TargetRegistry
from bridge.faces.v21.release import quirks

_NESTED_CONTRIB = ("nn.modules", "nn.criterion", "nn.optimizers", "nn.schedulers")
_FLAT_CONTRIB = ("layers", "losses", "optimizers", "schedulers")
_FRAMEWORK = "core.engine engines core.runner runners core.callback callbacks core.logger loggers"
_ALBUMENTATIONS = ("A.", "albu.", "albumentations.")


def _catalyst_names(module: str) -> dict[str, Any]:
    return factories_in(importlib.import_module(f"bridge.compat.v21.{module}"))


def _prefixed(names: dict[str, Any], *prefixes: str) -> dict[str, Any]:
    return {prefix + name: it for prefix in prefixes for name, it in names.items()}


def _torch_names() -> dict[str, Any]:
    data = factories_in(torch.utils.data)
    clippers = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_")
    return {
        **{name: it for name, it in data.items() if name.endswith(("Sampler", "DataLoader"))},
        **{name: getattr(torch.nn.utils, name.rstrip("_") + "_") for name in clippers},
        **_prefixed(factories_in(torch.nn.functional, ignore_all=True), "F."),
    }


def _built_in() -> dict[str, Any]:
    contrib = _NESTED_CONTRIB if quirks().contrib_under_nn else _FLAT_CONTRIB
    names = _torch_names()
    names |= _prefixed(_catalyst_names("data.transforms"), "transform.", "catalyst.", "C.")
    for module in ("data", *(f"contrib.{it}" for it in ("datasets", "models", *contrib))):
        names |= _catalyst_names(module)
    for module in _FRAMEWORK.split():
        names |= _catalyst_names(module)
    return names


class ReleaseRegistry(TargetRegistry):
    """Its built-in names are those of the release in force."""

    _loaded_for: releases.Release | None = None

    def _built_ins(self) -> dict[str, Any]:
        if self._loaded_for != releases.current(21):
            self._built_in, self._loaded_for = None, releases.current(21)
        return super()._built_ins()

    def _missing(self, name: Any) -> Any:
        """Albumentations is slow to import, so it waits until a config names it."""
        if isinstance(name, str) and name.startswith(_ALBUMENTATIONS):
            return albumentations_names(_ALBUMENTATIONS).get(name) or super()._missing(name)
        return super()._missing(name)

    def len(self) -> int:
        return len(self)


REGISTRY = ReleaseRegistry(built_in=_built_in)
Registry = REGISTRY.add
