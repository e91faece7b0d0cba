"""Mixup and CutMix, which change a batch and compute its loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.generations.v19.callbacks.criterion import CriterionCallback

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class _MixingCallback(Stateful, CriterionCallback):
    """Pairs each row with a random other, whose share of the loss is `1 - lam`."""

    _state_keys = keys("is_needed lam index")

    def __init__(
        self,
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not fields or alpha < 0:
            raise UsageError(f"{type(self).__name__} takes at least one field, and `alpha` from 0")
        self.fields, self.alpha, self.on_train_only = fields, alpha, on_train_only
        self.lam: float = 1
        self.index: Any = None
        self.is_needed = True

    def _mix(self, batch: dict[str, Any]) -> None:
        for name in self.fields:
            batch[name] = self.lam * batch[name] + (1 - self.lam) * batch[name][self.index]

    def _mixed_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        predictions, targets = state.output[self.output_key], state.input[self.input_key]
        own, others = criterion(predictions, targets), criterion(predictions, targets[self.index])
        return self.lam * own + (1 - self.lam) * others

    def on_loader_start(self, state: RunnerState) -> None:
        self.is_needed = state.loader_name.startswith("train") or not self.on_train_only

    def on_batch_start(self, state: RunnerState) -> None:
        if self.is_needed:
            self.lam = np.random.beta(self.alpha, self.alpha) if self.alpha > 0 else 1
            self.index = torch.randperm(len(state.input[self.fields[0]]))
            self._mix(state.input)


class MixupCallback(_MixingCallback):
    """Blends the rows of `fields`, and the loss in the same proportion."""

    def _compute_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        compute = self._mixed_loss if self.is_needed else super()._compute_loss
        return compute(state, criterion)


class KeysFirstMixupCallback(_MixingCallback):
    """Mixup with the signature and the hook that it has from 20.02.1."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        keys = {"input_key": input_key, "output_key": output_key}
        if not all(isinstance(key, str) for key in keys.values()):
            raise UsageError("MixupCallback takes one name each as `input_key` and `output_key`")
        super().__init__(fields, alpha, on_train_only, **keys, **kwargs)

    def _compute_loss_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        compute = self._mixed_loss if self.is_needed else super()._compute_loss_value
        return compute(state, criterion)


class CutmixCallback(MixupCallback):
    """Pastes a random box of another image into each; the loss is mixed by the box's area."""

    def _rand_bbox(self, size: Sequence[int], lam: float) -> tuple[int, int, int, int]:
        (top, bottom), (left, right) = (_random_span(it, math.sqrt(1 - lam)) for it in size[2:4])
        return top, left, bottom, right

    def _mix(self, batch: dict[str, Any]) -> None:
        shape = batch[self.fields[0]].shape
        top, left, bottom, right = self._rand_bbox(shape, self.lam)
        for name in self.fields:
            box = batch[name][:, :, top:bottom, left:right]
            box.copy_(box[self.index])
        self.lam = 1 - (bottom - top) * (right - left) / (shape[-2] * shape[-1])


def _random_span(length: int, share: float) -> tuple[int, int]:
    centre, reach = np.random.randint(length), int(length * share) // 2
    return max(centre - reach, 0), min(centre + reach, length)
