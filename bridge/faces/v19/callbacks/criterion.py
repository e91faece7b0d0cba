"""Callbacks that compute losses into `state.loss`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from bridge.callbacks import aggregation
from bridge.callbacks.lookup import component, pick
from bridge.errors import UsageError
from bridge.faces.v19.callback import Callback, CallbackOrder

if TYPE_CHECKING:
    from bridge.faces.v19.state import RunnerState


def _add_loss_to_state(loss_key: str | None, state: RunnerState, loss: torch.Tensor) -> None:
    """Named losses gather in a dict, unnamed ones in a list."""
    earlier = state.loss
    if loss_key is not None:
        if not isinstance(earlier, dict | None):
            raise UsageError(f"the loss `{loss_key}` cannot join losses that have no names")
        state.loss = {} if earlier is None else earlier
        state.loss[loss_key] = loss
    elif earlier is None:
        state.loss = loss
    else:
        state.loss = [*earlier, loss] if isinstance(earlier, list) else [earlier, loss]


def _publish(prefix: str, state: RunnerState, loss: torch.Tensor) -> None:
    state.metrics.add_batch_value(metrics_dict={prefix: loss})
    _add_loss_to_state(prefix, state, loss)


class CriterionCallback(Callback):
    """`criterion(output, input) * multiplier`. `input_key` names the targets."""

    def __init__(
        self,
        input_key: Any = "targets",
        output_key: Any = "logits",
        prefix: str = "loss",
        criterion_key: str | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.Criterion)
        self.input_key, self.output_key = input_key, output_key
        self.prefix, self.criterion_key, self.multiplier = prefix, criterion_key, multiplier

    @staticmethod
    def _get(dictionary: Any, keys: Any) -> Any:
        """One value for a name, a dict for a list of names, and everything for None."""
        if isinstance(keys, list):
            return {key: pick(dictionary, key, "key") for key in keys}
        return dictionary if keys is None else pick(dictionary, keys, "key")

    def _compute_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        predictions = self._get(state.output, self.output_key)
        return criterion(predictions, self._get(state.input, self.input_key))

    def on_stage_start(self, state: RunnerState) -> None:
        # A subclass may want the whole dict of criteria.
        if (
            self.criterion_key is not None
            or state.criterion is None
            or type(self) is CriterionCallback
        ):
            component(state, "criterion", self.criterion_key, self)

    def on_batch_end(self, state: RunnerState) -> None:
        criterion = state.get_key("criterion", self.criterion_key)
        _publish(self.prefix, state, self._compute_loss(state, criterion) * self.multiplier)


class CriterionAggregatorCallback(Callback):
    """The sum or mean of the named losses, or of all so far, as a loss of its own."""

    def __init__(
        self,
        prefix: str,
        loss_keys: str | Sequence[str] | None = None,
        loss_aggregate_fn: str = "sum",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.Criterion + 1)
        if not isinstance(prefix, str) or loss_aggregate_fn not in ("sum", "mean"):
            raise UsageError("`prefix` must be a name, and `loss_aggregate_fn` sum or mean")
        self.prefix, self.multiplier = prefix, multiplier
        self.loss_keys = aggregation.normalise_selection(loss_keys, loss_aggregate_fn)
        self.loss_aggregate_name = loss_aggregate_fn

    def loss_fn(self, losses: list[torch.Tensor]) -> torch.Tensor:
        return aggregation.combine(losses, self.loss_aggregate_name) * self.multiplier

    def _preprocess_loss(self, loss: Any) -> list[torch.Tensor]:
        if isinstance(loss, dict):
            return aggregation.select(loss, self.loss_keys)
        return loss if isinstance(loss, list) else [loss]

    def on_batch_end(self, state: RunnerState) -> None:
        _publish(self.prefix, state, self.loss_fn(self._preprocess_loss(state.loss)))


class MixupCallback(CriterionCallback):
    """Mixes each row of `fields` with a random other, and the loss in the same proportion."""

    def __init__(
        self,
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not fields or alpha < 0:
            raise UsageError("MixupCallback takes at least one field, and `alpha` from 0")
        self.fields, self.alpha, self.on_train_only = fields, alpha, on_train_only
        self.lam: float = 1
        self.index: Any = None
        self.is_needed = True

    def on_loader_start(self, state: RunnerState) -> None:
        self.is_needed = state.loader_name.startswith("train") or not self.on_train_only

    def on_batch_start(self, state: RunnerState) -> None:
        if self.is_needed:
            self.lam = np.random.beta(self.alpha, self.alpha) if self.alpha > 0 else 1
            self.index = torch.randperm(len(state.input[self.fields[0]]))
            for name in self.fields:
                rows = state.input[name]
                state.input[name] = self.lam * rows + (1 - self.lam) * rows[self.index]

    def _compute_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        own = super()._compute_loss(state, criterion)
        if not self.is_needed:
            return own
        others = criterion(state.output[self.output_key], state.input[self.input_key][self.index])
        return self.lam * own + (1 - self.lam) * others
