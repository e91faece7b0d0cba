"""A validation in the middle of a training loader, which leaves the training as it was."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import nn

from bridge.metrics.pooling import metrics_in
from bridge.runtime.components import as_one_module, members_of, optimizers_in
from bridge.runtime.events import with_wrapped
from bridge.runtime.stage import Stage

_Attributes = dict[str, Any]


class MidEpochValidation(contextlib.ExitStack):
    """Closing it restores the generators, the counters, the meters, the modes and the rates."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.enter_context(isolate_rng())
        callbacks = [*with_wrapped(stage.callbacks.values())]
        held = [meter for holder in (stage.runner, *callbacks) for meter in _objects_in(holder)]
        self._watched = [
            (watched, dict(vars(watched)), _filled_containers(watched))
            for watched in callbacks + held
        ]
        for generator in _generators_of(stage.loaders.values()):
            self.callback(generator.set_state, generator.get_state())
        for holder in stage.loader_state:
            self.callback(vars(holder).update, dict(vars(holder)))
        self.enter_context(discarding_metrics(stage))
        for module in (as_one_module(stage.model) or nn.Module()).modules():
            self.callback(setattr, module, "training", module.training)
        self.enter_context(keeping_rates(stage))

    def note_resets(self) -> None:
        """Restore later what callbacks have just reset; what else they change is kept."""
        for callback, attributes, containers in self._watched:
            now = vars(callback)
            rebound = {
                name: value for name, value in attributes.items() if now.get(name) is not value
            }
            emptied = {name: value for name, value in containers.items() if not attributes[name]}
            self.callback(now.update, rebound | emptied)
        self._watched = []


def keeping_rates(stage: Stage) -> contextlib.ExitStack:
    """Closing it puts schedulers and rates back, since 19.x steps them in validation too."""
    undo = contextlib.ExitStack()
    for scheduler in members_of(stage.scheduler):
        undo.callback(vars(scheduler).update, dict(vars(scheduler)))
    for optimizer in optimizers_in(stage.optimizer):
        for group in optimizer.param_groups:
            undo.callback(group.update, dict(group))
    return undo


@contextlib.contextmanager
def discarding_metrics(stage: Stage) -> Iterator[None]:
    """The built-in metrics and meters forget what they see inside."""
    holders = (*stage.loader_state, *with_wrapped(stage.callbacks.values()))
    states = [
        (metric, metric._snapshot()) for metric in metrics_in([vars(holder) for holder in holders])
    ]
    try:
        yield
    finally:
        for metric, state in states:
            vars(metric).update(state)


def _filled_containers(holder: Any) -> _Attributes:
    containers = (item for item in vars(holder).items() if isinstance(item[1], list | dict | set))
    return {name: copy.copy(container) for name, container in containers if container}


def _objects_in(holder: Any) -> list[Any]:
    """A user's own meters, also in a dict."""
    values = vars(holder).values()
    members = (
        member
        for value in values
        for member in (value.values() if isinstance(value, dict) else [value])
    )
    return [
        member
        for member in members
        if hasattr(type(member), "reset") and hasattr(member, "__dict__")
    ]


def _generators_of(loaders: Iterable[Any]) -> set[torch.Generator]:
    """A validation loader draws from its generator too, and may share it with a training one."""
    owners = (owner for loader in loaders for owner in (loader, getattr(loader, "sampler", None)))
    found = (getattr(owner, "generator", None) for owner in owners)
    return {generator for generator in found if isinstance(generator, torch.Generator)}
