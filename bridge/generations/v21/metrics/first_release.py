"""Functions and losses as metrics in 21.03, which weighed a batch by its rows, in 32 bits."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from bridge.descriptions.metrics import Metric
from bridge.generations.v21.metrics.callbacks import BatchMetricCallback
from bridge.metrics.additive import AdditiveMetric, FunctionalBatchMetric
from bridge.metrics.base import ICallbackBatchMetric
from bridge.metrics.formulas import formula_of


class LossMetric(FunctionalBatchMetric):
    """`loss` and `loss/std`, without `loss/mean`."""

    def update(self, batch_size: int, *args: Any, **kwargs: Any) -> Any:
        loss = self.metric_fn(*args, **kwargs)
        self.additive_metric.update(loss.detach().cpu(), len(args[1]) if args else batch_size)
        return loss

    def compute_key_value(self) -> dict[str, float]:
        mean, std = self.compute()
        return {self.metric_name: mean, f"{self.metric_name}/std": std}


class BatchFunctionalMetric(ICallbackBatchMetric):
    """`metric_name` for a batch, and only `metric_name/mean` for the loader."""

    def __init__(self, metric_fn: Callable[..., Any], metric_name: str) -> None:
        super().__init__(prefix=metric_name)
        self.metric_fn = metric_fn
        self.cumulative_metric = AdditiveMetric()

    def reset(self) -> None:
        self.cumulative_metric.reset()

    def update(self, outputs: Tensor, targets: Tensor) -> Any:
        return self.cumulative_metric.update(self.metric_fn(outputs, targets), len(outputs))

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, Any]:
        return {self.prefix: self.update(outputs, targets)}

    def compute(self) -> Any:
        return self.cumulative_metric.mean

    def compute_key_value(self) -> dict[str, Any]:
        return {f"{self.prefix}/mean": self.compute()}

    def _describe(self) -> Metric:
        return Metric(
            name=self.prefix,
            formula=formula_of(self.metric_fn),
            reduction="sample_mean",
            batch_names=(self.prefix,),
            loader_names=(f"{self.prefix}/mean",),
        )


class FunctionalMetricCallback(BatchMetricCallback):
    def __init__(
        self,
        input_key: str,
        target_key: str,
        metric_function: Callable[..., Any],
        metric_name: str,
        log_on_batch: bool = True,
    ) -> None:
        metric = BatchFunctionalMetric(metric_function, metric_name)
        super().__init__(metric, input_key, target_key, log_on_batch)
