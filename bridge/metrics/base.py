"""The interfaces of metric objects: reset, update with each batch, compute."""

from abc import ABC, abstractmethod
from typing import Any

from bridge.metrics.pooling import Poolable
from bridge.utils.settings import SETTINGS

PER_CLASS_BY_DEFAULT = SETTINGS.compute_per_class_metrics


_WAYS_TO_UPDATE = ("update", "update_key_value")


class IMetric(Poolable, ABC):
    """Calling a metric updates it, and with `compute_on_call` returns the running result."""

    _only_collects = False
    """`update` keeps copies on the CPU, so it may as well be given such copies later."""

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

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A class that updates in a way of its own does not inherit the unread way."""
        super().__init_subclass__(**kwargs)
        origin = next(it for it in cls.__mro__ if "_update_unread" in vars(it))
        if any(getattr(cls, it) is not getattr(origin, it) for it in _WAYS_TO_UPDATE):
            cls._update_unread = ICallbackBatchMetric._update_unread  # type: ignore[method-assign]

    @abstractmethod
    def update_key_value(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Take in a batch, and return its own values by name."""

    def _update_unread(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The same, but the values may be `Unread`, and the batch be taken in when they are."""
        return self.update_key_value(*args, **kwargs)


class ICallbackLoaderMetric(_NamedMetric):
    """A metric with named values for the loader only."""

    @abstractmethod
    def reset(self, num_batches: int, num_samples: int) -> None:
        """Start a loader. Both sizes are 0 if it has no length."""
