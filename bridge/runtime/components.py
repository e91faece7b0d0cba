"""Keeps a Trainer acquainted with a runner's model and optimizers, which callbacks may replace."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import nn

from bridge.runtime.stepping import StepRoute, optimizers_in


def as_one_module(model: Any) -> nn.Module | None:
    if not isinstance(model, Mapping):
        return model if isinstance(model, nn.Module) else None
    models = nn.ModuleDict()
    for key, member in model.items():
        name = str(key).replace(".", "_")
        while not name or hasattr(models, name):
            name += "_"
        if isinstance(member, nn.Module):
            models[name] = member
    return models


class RoutedOptimizers:
    """The optimizers whose steps go through a module's Trainer at present."""

    def __init__(self) -> None:
        self._routes: list[StepRoute] = []

    def follow(self, module: LightningModule, component: Any) -> None:
        optimizers = optimizers_in(component)
        if [id(it) for it in optimizers] == [id(route.optimizer) for route in self._routes]:
            return
        self.close()
        module.trainer.optimizers = optimizers
        wrappers: Any = module.optimizers()
        self._routes = list(map(StepRoute, wrappers if isinstance(wrappers, list) else [wrappers]))

    def close(self) -> None:
        while self._routes:
            self._routes.pop().close()


def move_back(module: LightningModule, device: torch.device) -> None:
    """Lightning ends by moving everything to the CPU; Catalyst left it where it trained."""
    if device.type != "cpu":
        module.to(device)
        for optimizer in module.trainer.optimizers:
            optimizer.load_state_dict(optimizer.state_dict())  # follows the parameters' device
