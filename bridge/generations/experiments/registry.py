"""The registry of 19.x and 20.x, of which each has one for every kind of component."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from bridge import releases
from bridge.config.build_errors import RegistryException, also_raised_as
from bridge.config.calling import call, check_arguments
from bridge.config.libraries import albumentations_names
from bridge.config.registry import BaseRegistry
from bridge.releases.serving import served_factories

Factory = Callable[..., Any]
LateAddCallback = Callable[["Registry"], None]
MetaFactory = Callable[[Any, tuple[Any, ...], Mapping[str, Any]], Any]


class Registry(BaseRegistry):
    """Builds a component from a mapping in which `default_name_key` names its factory."""

    def __init__(
        self,
        default_name_key: str,
        default_meta_factory: MetaFactory | None = None,
        *,
        built_in: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        super().__init__(built_in)
        self._name_key = default_name_key
        self.meta_factory = default_meta_factory
        self._release: releases.Release | None = None

    def _built_ins(self) -> dict[str, Any]:
        if self._release != releases.installed():  # a name may now mean another class
            self._release, self._built_in = releases.installed(), None
        return super()._built_ins()

    @also_raised_as(RegistryException)
    def get_instance(
        self, name: str | None = None, /, *args: Any, meta_factory: Any = None, **kwargs: Any
    ) -> Any:
        name = name or kwargs.pop("name")
        factory = self.get(name)
        if hasattr(factory, "get_from_params"):
            return call(factory.get_from_params, name, args, kwargs)
        if meta_factory := meta_factory or self.meta_factory:
            return meta_factory(factory, args, kwargs)
        return call(factory, name, args, kwargs)

    def get_from_params(self, /, *, meta_factory: Any = None, **kwargs: Any) -> Any:
        """None if the mapping names nothing."""
        name = kwargs.pop(self._name_key, None)
        return self.get_instance(name, meta_factory=meta_factory, **kwargs) if name else None

    def len(self) -> int:
        return len(self)


def _bind_clipper(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    check_arguments(function, getattr(function, "__name__", "the clipper"), ((), *args), kwargs)
    return lambda parameters: function(parameters, *args, **kwargs)


def _clippers() -> dict[str, Any]:
    names = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_")
    return {name: getattr(torch.nn.utils, name.rstrip("_") + "_") for name in names}


def clipper_registry() -> Registry:
    return Registry("func", _bind_clipper, built_in=_clippers)


def served_by(generation: int, *modules: str) -> Callable[[], dict[str, Any]]:
    """A registry's `built_in`: the factories in modules of Catalyst's, of which later ones win."""

    def load() -> dict[str, Any]:
        found = (served_factories(generation, module) for module in modules)
        return {name: factory for factories in found for name, factory in factories.items()}

    return load


def transforms_in(generation: int, *modules: str) -> dict[str, Any]:
    """Catalyst's own and those of albumentations, under the prefixes that configs use."""
    own = served_by(generation, *modules)().items()
    prefixed = {prefix + name: factory for prefix in ("catalyst.", "C.") for name, factory in own}
    return prefixed | albumentations_names(["A.", "albu.", "albumentations."])
