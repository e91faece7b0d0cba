"""Refusing a stage whose optimizer nothing steps, before it saves untrained weights."""

from collections.abc import Collection, Iterable
from typing import Any

from bridge.errors import UsageError
from bridge.runtime.events import with_wrapped
from bridge.runtime.stage import is_training_loader


class IdleOptimizerGuard:
    """Checks a first epoch that has no optimizer callback, since the user's code may train."""

    def __init__(self, optimizer: Any) -> None:
        members = optimizer.values() if isinstance(optimizer, dict) else [optimizer]
        self._groups = [group for one in members for group in getattr(one, "param_groups", ())]
        self._before = self._sums()

    def _parameters(self) -> list[Any]:
        parameters = (parameter for group in self._groups for parameter in group["params"])
        return [parameter for parameter in parameters if parameter.requires_grad]

    def _sums(self) -> list[Any]:
        return [parameter.detach().sum().item() for parameter in self._parameters()]

    def check(self, stage: str, loaders: Iterable[str]) -> None:
        could_move = all(group.get("lr") != 0 for group in self._groups)
        is_due = self._before and could_move and any(map(is_training_loader, loaders))
        has_gradients = any(parameter.grad is not None for parameter in self._parameters())
        if is_due and not has_gradients and self._sums() == self._before:
            raise UsageError(
                f"nothing trained the model in the first epoch of stage `{stage}`: "
                "it has no OptimizerCallback, and this Catalyst adds none",
                fix="add an OptimizerCallback for each optimizer",
            )


def is_first_stage(stage: str, experiment: Any) -> bool:
    """False if the stages are a generator, which looking would use up."""
    stages = experiment.stages
    return isinstance(stages, Collection) and stage == next(iter(stages), None)


def guard_for(optimizer: Any, callbacks: Iterable[Any], kind: type) -> IdleOptimizerGuard | None:
    is_driven = any(isinstance(callback, kind) for callback in with_wrapped(callbacks))
    return None if is_driven or optimizer is None else IdleOptimizerGuard(optimizer)
