"""Mixup and CutMix, which change a batch and compute its loss."""

from collections.abc import Sequence
from typing import Any

import torch

from bridge.descriptions.batches import Mixing
from bridge.errors import UsageError
from bridge.generations.experiments.callbacks.mixing import Cutmix, Mixup
from bridge.generations.v19.callbacks.criterion import CriterionCallback
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState


class _MixingCallback(Mixup, CriterionCallback):
    """Pairs each row with a random other, whose share of the loss is `1 - lam`."""

    def __init__(
        self,
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._plan_mixing(fields, alpha, on_train_only)

    def _mixed_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        predictions, targets = state.output[self.output_key], state.input[self.input_key]
        own, others = criterion(predictions, targets), criterion(predictions, targets[self.index])
        return self.lam * own + (1 - self.lam) * others


class MixupCallback(_MixingCallback):
    """Blends the rows of `fields`, and the loss in the same proportion."""

    def describe(self) -> Mixing:
        return self._describe_mixing(self._describe_loss(), not quirks().ignores_own_compute_loss)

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

    def describe(self) -> Mixing:
        return self._describe_mixing(self._describe_loss(), mixes_loss=True)

    def _compute_loss_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        compute = self._mixed_loss if self.is_needed else super()._compute_loss_value
        return compute(state, criterion)


class CutmixCallback(Cutmix, MixupCallback):
    """Pastes a random box of another image into each; the loss is mixed by the box's area."""
