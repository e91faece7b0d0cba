"""Registry names from other libraries, such as `A.Flip`, where those are installed."""

import importlib
from collections.abc import Iterable
from typing import Any

from bridge.base.extras import is_installed
from bridge.config.registry import factories_in
from bridge.notices import notify


def albumentations_names(prefixes: Iterable[str]) -> dict[str, Any]:
    return _prefixed(prefixes, "albumentations", "albumentations.pytorch")


def smp_names(prefixes: Iterable[str]) -> dict[str, Any]:
    return _prefixed(prefixes, "segmentation_models_pytorch")


def _prefixed(prefixes: Iterable[str], *modules: str) -> dict[str, Any]:
    library = modules[0].partition(".")[0]
    if not is_installed(library):
        return {}
    factories: dict[str, Any] = {}
    for module in modules:
        try:
            factories |= factories_in(importlib.import_module(module), ignore_all=True)
        except Exception as error:  # a broken library must not stop projects that do not use it
            notify(f"`{module}` does not import, so configs cannot name its parts: {error}")
    return {prefix + name: factory for prefix in prefixes for name, factory in factories.items()}
