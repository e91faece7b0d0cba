"""Several batch metrics as one."""

from collections.abc import Mapping, Sequence

import torch

from bridge.callbacks import aggregation
from bridge.descriptions.batches import Aggregation
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.state import RunnerState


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
        metric_aggregate_fn = aggregation.weighted_if_given(metric_aggregate_fn, metric_keys)
        self.prefix, self.multiplier = prefix, multiplier
        self.metric_keys = aggregation.normalise_selection(metric_keys, metric_aggregate_fn)
        self.metric_aggregate_name = metric_aggregate_fn

    def describe(self) -> Aggregation:
        terms = self.prefix, self.metric_keys, self.metric_aggregate_name
        return aggregation.describe(*terms, multiplier=self.multiplier, keeps_gradient=False)

    def on_batch_end(self, state: RunnerState) -> None:
        chosen = aggregation.select(state.metrics.batch_values, self.metric_keys)
        terms = [torch.tensor(float(value), dtype=torch.float64) for value in chosen]
        total = aggregation.combine(terms, self.metric_aggregate_name).item()
        state.metrics.add_batch_value(self.prefix, total * self.multiplier)
