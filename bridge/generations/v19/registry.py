"""`catalyst.dl.registry`: a registry for each kind of component."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import torch

from bridge import releases
from bridge.config.calling import call, check_arguments
from bridge.config.libraries import albumentations_names, smp_names
from bridge.config.registry import BaseRegistry, factories_in
from bridge.generations.v19.release import quirks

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


def _names_in(module: str) -> Callable[[], dict[str, Any]]:
    def load() -> dict[str, Any]:
        return factories_in(importlib.import_module(module))

    return load


def _clippers() -> dict[str, Any]:
    names = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_")
    return {name: getattr(torch.nn.utils, name.rstrip("_") + "_") for name in names}


_CATALYST = "bridge.compat.v19"


def _contrib(package: str) -> Callable[[], dict[str, Any]]:
    """The package moved under `contrib.nn`. Where the two differ, the release's own wins."""

    def load() -> dict[str, Any]:
        early, late = (_names_in(f"{_CATALYST}.contrib.{it}{package}")() for it in ("", "nn."))
        return early | late if quirks().has_core_package else late | early

    return load


def _models() -> dict[str, Any]:
    foreign = smp_names(["smp."]) if quirks().has_core_package else {}
    return _names_in(f"{_CATALYST}.contrib.models")() | foreign


def _samplers() -> dict[str, Any]:
    return factories_in(torch.utils.data.sampler) | _names_in(f"{_CATALYST}.data.sampler")()


def _transforms() -> dict[str, Any]:
    own = _names_in(f"{_CATALYST}.contrib.data.cv.transforms")()
    prefixed = {start + name: it for start in ("catalyst.", "C.") for name, it in own.items()}
    return albumentations_names(["A.", "albu.", "albumentations."]) | prefixed


CALLBACKS = Registry("callback", built_in=_names_in(f"{_CATALYST}.dl.callbacks"))
CRITERIONS = Registry("criterion", built_in=_contrib("criterion"))
GRAD_CLIPPERS = Registry("func", _bind_clipper, built_in=_clippers)
MODELS = Registry("model", built_in=_models)
MODULES = Registry("module", built_in=_contrib("modules"))
OPTIMIZERS = Registry("optimizer", built_in=_contrib("optimizers"))
SAMPLERS = Registry("sampler", built_in=_samplers)
SCHEDULERS = Registry("scheduler", built_in=_contrib("schedulers"))
TRANSFORMS = Registry("transform", built_in=_transforms)

Callback = CALLBACKS.add
Criterion = CRITERIONS.add
Model = MODELS.add
Module = MODULES.add
Optimizer = OPTIMIZERS.add
Sampler = SAMPLERS.add
Scheduler = SCHEDULERS.add
Transform = TRANSFORMS.add
