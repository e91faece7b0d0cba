"""Callbacks that feed a metric object from the batch and publish its values."""

from abc import ABC, abstractmethod
from typing import Any

import torch

from bridge.generations.v21.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v21.release import quirks
from bridge.generations.v22.metrics import base as later
from bridge.metrics.base import IMetric


class IMetricCallback(Callback, ABC):
    @abstractmethod
    def on_loader_start(self, runner: Any) -> None: ...

    @abstractmethod
    def on_batch_end(self, runner: Any) -> None: ...

    @abstractmethod
    def on_loader_end(self, runner: Any) -> None: ...


class MetricCallback(later._MetricCallback, IMetricCallback):
    def __init__(self, metric: IMetric, input_key: later.Keys, target_key: later.Keys) -> None:
        super().__init__(metric, input_key, target_key)
        Callback.__init__(self, CallbackOrder.Metric, CallbackNode.All)


class BatchMetricCallback(later.BatchMetricCallback, MetricCallback):
    def _of_all_ranks(self, runner: Any, values: dict[str, Any]) -> dict[str, Any]:
        values = runner.engine.sync_metrics(values)
        if quirks().loader_metrics_become_tensors:
            return {name: torch.as_tensor(it, device=runner.device) for name, it in values.items()}
        return values


class FunctionalBatchMetricCallback(later.FunctionalBatchMetricCallback, BatchMetricCallback):
    pass


class FunctionalMetricCallback(later.FunctionalMetricCallback, FunctionalBatchMetricCallback):
    pass


class LoaderMetricCallback(later.LoaderMetricCallback, MetricCallback):
    pass
