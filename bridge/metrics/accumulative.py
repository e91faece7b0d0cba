"""Metrics that need a whole loader's values at once."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Metric
from bridge.metrics.base import ICallbackLoaderMetric
from bridge.metrics.formulas import formula_of
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import over_all_ranks
from bridge.notices import notify


def kept(values: Tensor) -> Tensor:
    """A copy on the CPU, safe from a loader or a model that reuses its buffers."""
    return values.detach().to("cpu", copy=True)


class AccumulativeMetric(Stateful, ICallbackLoaderMetric):
    """Collects the batch's entries `keys`. `storage` has the rows seen, or is None before any."""

    _state_keys = keys("num_samples collected_batches collected_samples", pieces="_pieces")
    _totalled = ("collected_batches", "collected_samples", "_pieces")

    def __init__(
        self,
        keys: Iterable[str] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.keys = keys or ()
        AccumulativeMetric.reset(self, 0, 0)

    def reset(self, num_batches: int, num_samples: int) -> None:
        self.num_samples = num_samples
        self.collected_batches = self.collected_samples = 0
        self._pieces: dict[str, list[Tensor]] = {}

    def update(self, **kwargs: Any) -> None:
        batch = {key: kept(pick(kwargs, key, self)) for key in self.keys}
        for key, rows in batch.items():
            self._pieces.setdefault(key, []).append(rows)
        self.collected_samples += max(map(len, batch.values()), default=0)
        self.collected_batches += 1

    @property
    def storage(self) -> Any:
        for pieces in self._pieces.values():
            if len(pieces) > 1:
                pieces[:] = [torch.cat(pieces)]
        return {key: pieces[0] for key, pieces in self._pieces.items()} or None

    @over_all_ranks
    def compute(self) -> Any:
        return self.storage

    def compute_key_value(self) -> Any:
        return self.compute()


def notify_if_short(collected: AccumulativeMetric, name: str) -> None:
    if 0 < collected.collected_samples < collected.num_samples:
        notify(
            f"`{name}` covers the samples that the loader served, which are fewer than its dataset "
            "has; Catalyst filled the rest with uninitialised memory, so its values differ"
        )


class FunctionalLoaderMetric(ICallbackLoaderMetric):
    """Any function of a loader's collected values, passed by keyword. NaN if no batch ran."""

    def __init__(
        self,
        metric_fn: Callable[..., Any],
        metric_key: str,
        accumulative_fields: Iterable[str] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.metric_fn = metric_fn
        self.metric_name = self._affixed(metric_key)
        self.accumulative_metric = AccumulativeMetric(accumulative_fields, compute_on_call)

    def reset(self, num_batches: int, num_samples: int) -> None:
        self.accumulative_metric.reset(num_batches, num_samples)

    def update(self, **kwargs: Any) -> None:
        self.accumulative_metric.update(**kwargs)

    @over_all_ranks
    def compute(self) -> Any:
        if not self.accumulative_metric.collected_batches:
            return math.nan
        return self.metric_fn(**self.accumulative_metric.compute() or {})

    @over_all_ranks
    def compute_key_value(self) -> dict[str, Any]:
        notify_if_short(self.accumulative_metric, self.metric_name)
        return {self.metric_name: self.compute()}

    def _describe(self) -> Metric:
        name, formula = self.metric_name, formula_of(self.metric_fn)
        return Metric(name=name, formula=formula, reduction="whole_loader", loader_names=(name,))
