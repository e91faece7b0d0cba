"""The bases of the project's own metrics and losses."""

import contextlib
import copy
import functools
import operator
from collections.abc import Iterator
from numbers import Real
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torchmetrics import Metric

from .means import precise


class LoaderMetric(Metric):
    """Scores of a whole loader. `compute` returns them by name.

    Unlike those of `add_state`, its `states` may hold arrays and numbers. For `compute`, the lists
    of all ranks are joined, and the other states added up.
    """

    states: tuple[str, ...] = ()
    loader_name = ""

    @property
    def is_train_loader(self) -> bool:
        return self.loader_name.startswith("train")

    @contextlib.contextmanager
    def sync_context(self, *args: Any, should_sync: bool = True, **kwargs: Any) -> Iterator[None]:
        own = {name: getattr(self, name) for name in self.states}
        if should_sync and torch.distributed.is_initialized():
            shares: list[Any] = [None] * torch.distributed.get_world_size()
            torch.distributed.all_gather_object(shares, own)
            shares = apply_to_collection(
                shares, torch.Tensor, lambda values: values.cuda() if values.is_cuda else values
            )
            for name in own:
                setattr(self, name, functools.reduce(operator.add, (one[name] for one in shares)))
        yield
        vars(self).update(own)


class ByLoader:
    """Keeps a copy of a metric for each loader, for the length of an epoch."""

    def __init__(self, metric: LoaderMetric) -> None:
        self.metric = metric
        self.running: dict[str, LoaderMetric] = {}

    def __getitem__(self, loader: str) -> LoaderMetric:
        if loader not in self.running:
            self.running[loader] = metric = copy.deepcopy(self.metric)
            metric.loader_name = loader
            metric.reset()
        return self.running[loader]

    def finish_loader(self, loader: str) -> dict[str, Any]:
        scores = self[loader].compute()
        del self.running[loader]
        return scores

    def finish(self, device: torch.device) -> dict[str, torch.Tensor]:
        """The numbers among the scores of all loaders, by `loader/name`."""
        return {
            f"{loader}/{name}": precise(value, device)
            for loader in list(self.running)
            for name, value in self.finish_loader(loader).items()
            if isinstance(value, Real) or getattr(value, "shape", None) in ((), (1,))
        }


class KeyedLoss:
    """Names the target and the output that a loss compares, and what it is logged as."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "loss",
        criterion_key: str | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.input_key, self.output_key, self.prefix = input_key, output_key, prefix
        self.criterion_key, self.multiplier = criterion_key, multiplier
