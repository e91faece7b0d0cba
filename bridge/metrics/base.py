"""The interfaces of metric objects: reset, update with each batch, compute."""

from abc import ABC, abstractmethod
from typing import Any

from bridge.descriptions.metrics import Formula, Metric
from bridge.metrics.pooling import Poolable
from bridge.utils.settings import SETTINGS

PER_CLASS_BY_DEFAULT = SETTINGS.compute_per_class_metrics


class IMetric(Poolable, ABC):
    """Calling a metric updates it, and with `compute_on_call` returns the running result."""

    def __init__(self, compute_on_call: bool = True) -> None:
        self.compute_on_call = compute_on_call

    @abstractmethod
    def reset(self, *args: Any, **kwargs: Any) -> None: ...

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any: ...

    @abstractmethod
    def compute(self) -> Any: ...

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        of_batch = self.update(*args, **kwargs)
        return self.compute() if self.compute_on_call else of_batch

    def _describe(self) -> Metric:
        """What a callback that feeds this metric reports. By default, the code is the user's."""
        formula = Formula("metric_object", code=self)
        return Metric(name=type(self).__name__, formula=formula, reduction="whole_loader")


class _NamedMetric(IMetric):
    _average_mark = "_"
    """What sets `micro`, `macro` and `weighted` apart from the names of classes."""

    def __init__(
        self, compute_on_call: bool = True, prefix: str | None = None, suffix: str | None = None
    ) -> None:
        super().__init__(compute_on_call)
        self.prefix = prefix or ""
        self.suffix = suffix or ""

    def _affixed(self, name: str) -> str:
        return f"{self.prefix}{name}{self.suffix}"

    @abstractmethod
    def compute_key_value(self) -> dict[str, Any]:
        """The loader's values by name."""


class ICallbackBatchMetric(_NamedMetric):
    """A metric with named values for each batch and for the loader."""

    @abstractmethod
    def update_key_value(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Take in a batch, and return its own values by name."""


class ICallbackLoaderMetric(_NamedMetric):
    """A metric with named values for the loader only."""

    @abstractmethod
    def reset(self, num_batches: int, num_samples: int) -> None:
        """Start a loader. Both sizes are 0 if it has no length."""
