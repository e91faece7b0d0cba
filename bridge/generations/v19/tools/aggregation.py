"""Several batch metrics as one."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bridge.callbacks import aggregation
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.callbacks.criterion import weighted_if_given


class MetricAggregatorCallback(Callback):
    """Logs the sum, weighted sum or mean of `metric_keys`, or of all batch metrics."""

    def __init__(
        self,
        prefix: str,
        metric_keys: str | Sequence[str] | Mapping[str, float] | None = None,
        metric_aggregate_fn: str = "sum",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.Metric + 1)
        metric_aggregate_fn = weighted_if_given(metric_aggregate_fn, metric_keys)
        self.prefix, self.multiplier = prefix, multiplier
        self.metric_keys = aggregation.normalise_selection(metric_keys, metric_aggregate_fn)
        self.metric_aggregate_name = metric_aggregate_fn

    def on_batch_end(self, state: Any) -> None:
        chosen = aggregation.select(state.metrics.batch_values, self.metric_keys)
        terms = [torch.tensor(float(it), dtype=torch.float64) for it in chosen]
        total = aggregation.combine(terms, self.metric_aggregate_name).item()
        state.metrics.add_batch_value(self.prefix, total * self.multiplier)
