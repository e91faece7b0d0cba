"""`catalyst.registry`: a registry for each kind of component."""

from typing import Any

from torch.utils.data import sampler

from bridge.config.libraries import smp_names
from bridge.generations.experiments.registry import (
    Registry,
    clipper_registry,
    served_by,
    transforms_in,
)


def _transforms() -> dict[str, Any]:
    return transforms_in(20, "contrib.data.cv.transforms.torch", "contrib.data.cv")


def _samplers() -> dict[str, Any]:
    of_torch = {name: kind for name, kind in vars(sampler).items() if name[1:].endswith("Sampler")}
    return of_torch | served_by(20, "data.sampler")()


def _models() -> dict[str, Any]:
    return served_by(20, "contrib.models")() | smp_names(["smp."])


CALLBACKS = Registry(
    "callback",
    built_in=served_by(20, "core.callback", "core.callbacks", "dl.callbacks", "callbacks"),
)
CRITERIONS = Registry("criterion", built_in=served_by(20, "contrib.nn.criterion"))
EXPERIMENTS = Registry("experiment", built_in=served_by(20, "core.experiment", "experiments"))
GRAD_CLIPPERS = clipper_registry()
MODELS = Registry("model", built_in=_models)
MODULES = Registry("module", built_in=served_by(20, "contrib.nn.modules"))
OPTIMIZERS = Registry("optimizer", built_in=served_by(20, "contrib.nn.optimizers"))
RUNNERS = Registry("runner", built_in=served_by(20, "core.runner", "runners"))
SAMPLERS = Registry("sampler", built_in=_samplers)
SCHEDULERS = Registry("scheduler", built_in=served_by(20, "contrib.nn.schedulers"))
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
