"""Callbacks that compute losses into `state.loss`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bridge.base.lookup import component, pick
from bridge.callbacks import aggregation
from bridge.descriptions import Description
from bridge.descriptions.batches import Aggregation, Loss
from bridge.errors import UsageError
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.notices import notify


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
        *,
        loss_key: str | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Criterion)
        if quirks().averages_losses:
            self.loss_key = loss_key
        elif loss_key is not None:
            fix = "name the loss by `prefix`, or choose a release before 19.09.4"
            raise UsageError("CriterionCallback has no `loss_key` in this Catalyst", fix=fix)
        self.input_key, self.output_key = input_key, output_key
        self.prefix, self.criterion_key, self.multiplier = prefix, criterion_key, multiplier
        if quirks().ignores_own_compute_loss:
            self.__hide_own_compute_loss()

    def describe(self) -> Description:
        return self._describe_loss()

    def _describe_loss(self) -> Loss:
        names_one = isinstance(self.input_key, str) or isinstance(self.output_key, str)
        return Loss(
            name=self.prefix,
            known_as=self.loss_key if quirks().averages_losses else self.prefix,
            criterion_key=self.criterion_key,
            output_key=self.output_key,
            target_key=self.input_key,
            by_keyword=quirks().loss_keys_are_keywords and not names_one,
            multiplier=self.multiplier,
        )

    def __hide_own_compute_loss(self) -> None:
        if type(self)._compute_loss is not CriterionCallback._compute_loss:
            notify(
                f"this Catalyst never calls `_compute_loss` of {type(self).__name__}, "
                "and trains on the plain loss; `_compute_loss_value` is what it calls"
            )
        vars(self)["_compute_loss"] = self._compute_loss_by_keys

    @staticmethod
    def _get(dictionary: Any, keys: Any) -> Any:
        """One value for a name, a dict for names or renamings, and everything for None."""
        if isinstance(keys, list | tuple | Mapping):
            names = keys if isinstance(keys, Mapping) else {key: key for key in keys}
            return {name: pick(dictionary, key, "key") for key, name in names.items()}
        return dictionary if keys is None else pick(dictionary, keys, "key")

    _get_input = _get_output = _get

    def _compute_loss_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        predictions = self._get_output(state.output, self.output_key)
        return criterion(predictions, self._get_input(state.input, self.input_key))

    def _compute_loss_key_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        predictions = self._get_output(state.output, self.output_key)
        return criterion(**predictions, **self._get_input(state.input, self.input_key))

    def _compute_loss_by_keys(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        if not quirks().loss_keys_are_keywords:
            predictions = self._get(state.output, self.output_key)
            return criterion(predictions, self._get(state.input, self.input_key))
        if isinstance(self.input_key, str) or isinstance(self.output_key, str):
            return self._compute_loss_value(state, criterion)
        return self._compute_loss_key_value(state, criterion)

    def _compute_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        return self._compute_loss_by_keys(state, criterion)

    def _add_loss_to_state(self, state: RunnerState, loss: torch.Tensor) -> None:
        _add_loss_to_state(self.loss_key, state, loss)

    def on_stage_start(self, state: RunnerState) -> None:
        # A subclass may want the whole dict of criteria.
        if (
            self.criterion_key is not None
            or state.criterion is None
            or type(self) in (CriterionCallback, KeyedCriterionCallback)
        ):
            component(state, "criterion", self.criterion_key, self)

    def on_batch_end(self, state: RunnerState) -> None:
        criterion = state.get_key(key="criterion", inner_key=self.criterion_key)
        loss = self._compute_loss(state, criterion) * self.multiplier
        if quirks().averages_losses:
            state.metrics.add_batch_value(metrics_dict={self.prefix: loss})
            self._add_loss_to_state(state, loss)
        else:
            _publish(self.prefix, state, loss)


class KeyedCriterionCallback(CriterionCallback):
    """The signature before 19.09.4."""

    def __init__(
        self,
        input_key: Any = "targets",
        output_key: Any = "logits",
        prefix: str = "loss",
        criterion_key: str | None = None,
        loss_key: str | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(
            input_key, output_key, prefix, criterion_key, multiplier, loss_key=loss_key
        )


class CriterionOutputOnlyCallback(CriterionCallback):
    """A loss that needs no targets."""

    def __init__(self, output_key: Any, **kwargs: Any) -> None:
        super().__init__(input_key=None, output_key=output_key, **kwargs)

    def describe(self) -> Loss:
        return dataclasses.replace(self._describe_loss(), takes_target=False)

    def _compute_loss_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        return criterion(self._get_output(state.output, self.output_key))

    def _compute_loss_key_value(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        return criterion(**self._get_output(state.output, self.output_key))


class CriterionAggregatorCallback(Callback):
    """The (weighted) sum or mean of the named losses, or of all so far, as a loss of its own."""

    def __init__(
        self,
        prefix: str,
        loss_keys: str | Sequence[str] | Mapping[str, float] | None = None,
        loss_aggregate_fn: str = "sum",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.Criterion + 1)
        if not isinstance(prefix, str):
            raise UsageError(f"`prefix` must be a name, not {prefix!r}")
        loss_aggregate_fn = aggregation.weighted_if_given(loss_aggregate_fn, loss_keys)
        self.prefix, self.multiplier = prefix, multiplier
        self.loss_keys = aggregation.normalise_selection(loss_keys, loss_aggregate_fn)
        self.loss_aggregate_name = loss_aggregate_fn

    def describe(self) -> Aggregation:
        terms = self.prefix, self.loss_keys, self.loss_aggregate_name
        return aggregation.describe(*terms, multiplier=self.multiplier, among="losses")

    def loss_fn(self, losses: list[torch.Tensor]) -> torch.Tensor:
        return aggregation.combine(losses, self.loss_aggregate_name) * self.multiplier

    def _preprocess_loss(self, loss: Any) -> list[torch.Tensor]:
        if isinstance(loss, dict):
            return aggregation.select(loss, self.loss_keys)
        return loss if isinstance(loss, list) else [loss]

    def on_batch_end(self, state: RunnerState) -> None:
        losses = self._preprocess_loss(state.get_key(key="loss"))
        _publish(self.prefix, state, self.loss_fn(losses))
