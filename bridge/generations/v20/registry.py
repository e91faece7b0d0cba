"""`catalyst.registry`: a registry for each kind of component."""

import importlib
from collections.abc import Callable
from typing import Any

from torch.utils.data import sampler

from bridge.config.libraries import albumentations_names, smp_names
from bridge.config.registry import factories_in
from bridge.generations.v19 import registry as v19
from bridge.generations.v19.registry import Registry


def _names_in(*modules: str) -> Callable[[], dict[str, Any]]:
    def load() -> dict[str, Any]:
        served = (importlib.import_module(f"bridge.compat.v20.{module}") for module in modules)
        return {name: it for module in served for name, it in factories_in(module).items()}

    return load


def _transforms() -> dict[str, Any]:
    own = _names_in("contrib.data.cv.transforms.torch", "contrib.data.cv")()
    prefixed = {prefix + name: it for prefix in ("catalyst.", "C.") for name, it in own.items()}
    return prefixed | albumentations_names(["A.", "albu.", "albumentations."])


def _samplers() -> dict[str, Any]:
    torch_own = {name: it for name, it in vars(sampler).items() if name[1:].endswith("Sampler")}
    return torch_own | _names_in("data.sampler")()


def _models() -> dict[str, Any]:
    return _names_in("contrib.models")() | smp_names(["smp."])


CALLBACKS = Registry(
    "callback", built_in=_names_in("core.callback", "core.callbacks", "dl.callbacks", "callbacks")
)
CRITERIONS = Registry("criterion", built_in=_names_in("contrib.nn.criterion"))
EXPERIMENTS = Registry("experiment", built_in=_names_in("core.experiment", "experiments"))
GRAD_CLIPPERS = Registry(
    "func", v19.GRAD_CLIPPERS.meta_factory, built_in=lambda: dict(v19.GRAD_CLIPPERS)
)
MODELS = Registry("model", built_in=_models)
MODULES = Registry("module", built_in=_names_in("contrib.nn.modules"))
OPTIMIZERS = Registry("optimizer", built_in=_names_in("contrib.nn.optimizers"))
RUNNERS = Registry("runner", built_in=_names_in("core.runner", "runners"))
SAMPLERS = Registry("sampler", built_in=_samplers)
SCHEDULERS = Registry("scheduler", built_in=_names_in("contrib.nn.schedulers"))
TRANSFORMS = Registry("transform", built_in=_transforms)

Callback = CALLBACKS.add
Criterion = CRITERIONS.add
Experiment = EXPERIMENTS.add
Model = MODELS.add
Module = MODULES.add
Optimizer = OPTIMIZERS.add
Runner = RUNNERS.add
Sampler = SAMPLERS.add
Scheduler = SCHEDULERS.add
Transform = TRANSFORMS.add
