"""Callbacks for Wasserstein GANs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from bridge.descriptions.batches import GradientPenalty
from bridge.descriptions.metrics import Formula, Metric
from bridge.descriptions.optimization import Optimization
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.callbacks.criterion import CriterionCallback
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.state import RunnerState


class MultiKeyMetricCallback(Callback):
    """Publishes `metric_fn(outputs, targets)`, where a list of keys gives a dict."""

    _get = staticmethod(CriterionCallback._get)

    def __init__(
        self,
        prefix: str,
        metric_fn: Callable[..., Any],
        input_key: Any = "targets",
        output_key: Any = "logits",
        **metric_params: Any,
    ) -> None:
        super().__init__(CallbackOrder.Metric)
        self.prefix, self.metric_fn, self.metric_params = prefix, metric_fn, metric_params
        self.input_key, self.output_key = input_key, output_key

    def describe(self) -> Metric:
        return Metric(
            name=self.prefix,
            formula=Formula("function", self.metric_params, code=self.metric_fn),
            reduction="batch_mean",
            batch_names=(self.prefix,),
            loader_names=(self.prefix,),
        )

    def on_batch_end(self, state: RunnerState) -> None:
        compared = self._get(state.output, self.output_key), self._get(state.input, self.input_key)
        state.metrics.add_batch_value(self.prefix, self.metric_fn(*compared, **self.metric_params))


class WassersteinDistanceCallback(MultiKeyMetricCallback):
    """The critic's mean score of real rows, less that of fake ones."""

    def __init__(
        self,
        prefix: str = "wasserstein_distance",
        real_validity_output_key: str = "real_validity",
        fake_validity_output_key: str = "fake_validity",
    ) -> None:
        keys = [real_validity_output_key, fake_validity_output_key]
        super().__init__(prefix, self.get_wasserstein_distance, None, keys)
        self.real_validity_key, self.fake_validity_key = keys

    def get_wasserstein_distance(self, outputs: Mapping[str, Any], targets: Any) -> torch.Tensor:
        return outputs[self.real_validity_key].mean() - outputs[self.fake_validity_key].mean()


class GradientPenaltyCallback(CriterionCallback):
    """Hands a criterion the critic itself, with real rows, fake rows and conditions."""

    def __init__(
        self,
        real_input_key: str = "data",
        fake_output_key: str = "fake_data",
        condition_keys: Sequence[str] | None = None,
        critic_model_key: str = "critic",
        critic_criterion_key: str = "critic",
        real_data_criterion_key: str = "real_data",
        fake_data_criterion_key: str = "fake_data",
        condition_args_criterion_key: str = "critic_condition_args",
        prefix: str = "loss",
        criterion_key: str | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(real_input_key, fake_output_key, prefix, criterion_key, multiplier)
        self.critic_model_key, self.critic_criterion_key = critic_model_key, critic_criterion_key
        self.fake_data_criterion_key = fake_data_criterion_key
        self.real_data_criterion_key = real_data_criterion_key
        self.condition_keys = condition_keys or []
        self.condition_args_criterion_key = condition_args_criterion_key

    def describe(self) -> GradientPenalty:
        return GradientPenalty(
            name=self.prefix,
            criterion_key=self.criterion_key,
            critic=self.critic_model_key,
            real_key=self.input_key,
            fake_key=self.output_key,
            condition_keys=tuple(self.condition_keys),
            keywords=(
                self.critic_criterion_key,
                self.real_data_criterion_key,
                self.fake_data_criterion_key,
                self.condition_args_criterion_key,
            ),
            multiplier=self.multiplier,
        )

    def _compute_loss(self, state: RunnerState, criterion: Any) -> torch.Tensor:
        conditions = [self._get(state.input, key) for key in self.condition_keys]
        arguments = {
            self.critic_criterion_key: state.model[self.critic_model_key],
            self.real_data_criterion_key: self._get(state.input, self.input_key),
            self.fake_data_criterion_key: self._get(state.output, self.output_key),
            self.condition_args_criterion_key: conditions,
        }
        return criterion(**arguments)


class WeightClampingOptimizerCallback(OptimizerCallback):
    """Clamps the optimizer's parameters after each step."""

    def __init__(
        self,
        grad_clip_params: Mapping[str, Any] | None = None,
        accumulation_steps: int = 1,
        optimizer_key: str | None = None,
        loss_key: str | None = "loss",
        decouple_weight_decay: bool = True,
        weight_clamp_value: float = 0.01,
    ) -> None:
        super().__init__(
            grad_clip_params, accumulation_steps, optimizer_key, loss_key, decouple_weight_decay
        )
        self.weight_clamp_value = weight_clamp_value

    def describe(self) -> Optimization:
        return dataclasses.replace(super().describe(), weight_limit=self.weight_clamp_value)

    def on_batch_end(self, state: RunnerState) -> None:
        super().on_batch_end(state)
        self._clamp_after_step(state, self.weight_clamp_value)
