"""Mixup and CutMix, which change a batch in the callback that computes its loss."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch

from bridge.base.state import Stateful, keys
from bridge.descriptions import batches
from bridge.errors import UsageError
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State


class Mixup(Stateful, ExperimentCallback):
    """Blends each row of `fields` with a random other, whose share is `1 - lam`."""

    _state_keys = keys("is_needed lam index")
    _mixing_method: Literal["mixup", "cutmix"] = "mixup"

    def _plan_mixing(self, fields: Sequence[str], alpha: float, on_train_only: bool) -> None:
        if not fields or alpha < 0:
            raise UsageError(f"{type(self).__name__} takes at least one field, and `alpha` from 0")
        self.fields, self.alpha, self.on_train_only = fields, alpha, on_train_only
        self.lam: float = 1
        self.index: Any = None
        self.is_needed = True

    def _describe_mixing(self, loss: batches.Loss, mixes_loss: bool) -> batches.Mixing:
        return batches.Mixing(
            method=self._mixing_method,
            keys=tuple(self.fields),
            alpha=self.alpha,
            on_train_only=self.on_train_only,
            partner="random",
            loss=loss,
            mixes_loss=mixes_loss,
        )

    def _mix(self, batch: dict[str, Any]) -> None:
        for name in self.fields:
            batch[name] = self.lam * batch[name] + (1 - self.lam) * batch[name][self.index]

    def on_loader_start(self, state: State) -> None:
        self.is_needed = not self.on_train_only or self._run_view(state).is_train_loader

    def on_batch_start(self, state: State) -> None:
        if self.is_needed:
            self.lam = np.random.beta(self.alpha, self.alpha) if self.alpha > 0 else 1
            self.index = torch.randperm(len(state.input[self.fields[0]]))
            self._mix(state.input)


class Cutmix(Mixup):
    """Pastes a random box of the other image; `lam` is the share that remains."""

    _mixing_method = "cutmix"

    def _rand_bbox(self, size: Sequence[int], lam: float) -> tuple[int, int, int, int]:
        share = math.sqrt(1 - lam)
        (top, bottom), (left, right) = _random_span(size[2], share), _random_span(size[3], share)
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
