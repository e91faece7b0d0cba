"""`catalyst.dl.registry`: a registry for each kind of component."""

from collections.abc import Callable
from typing import Any

import torch

from bridge.config.libraries import smp_names
from bridge.config.registry import factories_in
from bridge.generations.experiments.registry import (
    Registry,
    clipper_registry,
    served_by,
    transforms_in,
)
from bridge.generations.v19.release import quirks
from bridge.releases.serving import served_factories


def _contrib(package: str) -> Callable[[], dict[str, Any]]:
    """The package moved under `contrib.nn`. Where the two differ, the release's own wins."""

    def load() -> dict[str, Any]:
        early, late = (served_factories(19, f"contrib.{nn}{package}") for nn in ("", "nn."))
        return early | late if quirks().has_core_package else late | early

    return load


def _models() -> dict[str, Any]:
    foreign = smp_names(["smp."]) if quirks().has_core_package else {}
    return served_factories(19, "contrib.models") | foreign


def _samplers() -> dict[str, Any]:
    return factories_in(torch.utils.data.sampler) | served_factories(19, "data.sampler")


def _transforms() -> dict[str, Any]:
    return transforms_in(19, "contrib.data.cv.transforms")


CALLBACKS = Registry("callback", built_in=served_by(19, "dl.callbacks"))
CRITERIONS = Registry("criterion", built_in=_contrib("criterion"))
GRAD_CLIPPERS = clipper_registry()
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
