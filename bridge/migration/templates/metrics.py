"""Keeps each loader's metrics, and makes a `torchmetrics.Metric` of a formula.

Any metric of torchmetrics can be named under `metrics` in the YAML too.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning_utilities import apply_to_collection
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from .batches import widened
from .formulas import predict
from .means import RunningMean, precise


class Scores:
    """Keeps a copy of each metric for each loader, for the length of an epoch."""

    def __init__(self, metrics: dict[str, Metric]) -> None:
        self.metrics = metrics
        self.running: dict[tuple[str, str], Metric] = {}

    def update(self, loader: str, name: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Returns the batch's own values, where the metric has such."""
        args, kwargs = apply_to_collection(
            (args, kwargs), Tensor, lambda values: widened(values.detach())
        )
        if (loader, name) not in self.running:
            devices = (one.device for one in (*args, *kwargs.values()) if torch.is_tensor(one))
            self.running[loader, name] = self.metrics[name].clone().to(next(devices, "cpu"))
        metric = self.running[loader, name]
        metric.update(*args, **kwargs)
        return with_names(getattr(metric, "prefix", name), getattr(metric, "of_batch", {}))

    def finish_loader(self, loader: str, trainer: Trainer) -> dict[str, Tensor]:
        """The values by name. A metric that gives several adds its keys to the name."""
        values: dict[str, Any] = {}
        for name in [name for own, name in self.running if own == loader]:
            metric: Any = self.running.pop((loader, name))
            if hasattr(metric, "report"):
                metric.report(loader, name, trainer)
            else:
                values |= with_names(getattr(metric, "prefix", name), metric.compute())
        device = trainer.lightning_module.device
        return {name: precise(value, device) for name, value in values.items()}

    def finish(self, trainer: Trainer) -> dict[str, Tensor]:
        """The values of all loaders, by `loader/name`."""
        loaders = dict.fromkeys(loader for loader, _ in self.running)
        results = {loader: self.finish_loader(loader, trainer) for loader in loaders}
        return {f"{loader}/{name}": own[name] for loader, own in results.items() for name in own}


def with_names(name: str, result: Any, multiplier: float = 1) -> dict[str, Any]:
    """A value under its name, or each of a dict's under the name and its key."""
    pairs = result.items() if isinstance(result, Mapping) else [("", result)]
    return {
        f"{name}{key}": value if multiplier == 1 else value * multiplier for key, value in pairs
    }


class BatchMean(Metric):
    """The mean of a formula's values over a loader's batches.

    Args:
        formula: Given the outputs and the targets, it returns one value or several.
        weigh_by: `batches`, `samples` or the targets' `elements`.
        activation: A class of `torch.nn`, which the outputs go through first.
        names: What the names of the values end in. By default, their mean is the only value.
        means: What the names of their mean end in, beside those.
        multiplier: Of all values.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        weigh_by: str = "samples",
        activation: str | None = None,
        names: list[str] | None = None,
        means: list[str] | None = None,
        multiplier: float = 1,
    ) -> None:
        super().__init__()
        self.formula, self.weigh_by, self.activation = formula, weigh_by, activation
        self.names, self.means, self.multiplier = names, means or [""] * (not names), multiplier
        self.mean = RunningMean()

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        values = as_vector(self.formula(predict(outputs, self.activation), targets))
        values = values * self.multiplier
        weights = {"batches": 1, "samples": len(targets), "elements": targets.numel()}
        self.mean.update(values, weights[self.weigh_by])
        self.of_batch = name_values(values, self.names, self.means)

    def compute(self) -> dict[str, Tensor]:
        return name_values(self.mean.compute().reshape(-1), self.names, self.means)

    def reset(self) -> None:
        super().reset()
        self.mean.reset()


class WholeLoader(Metric):
    """A formula of all the loader's rows at once. The arguments are those of `BatchMean`."""

    outputs: list[Tensor]
    targets: list[Tensor]

    def __init__(
        self,
        formula: Callable[..., Any],
        activation: str | None = None,
        names: list[str] | None = None,
        means: list[str] | None = None,
        multiplier: float = 1,
    ) -> None:
        super().__init__()
        self.formula, self.activation = formula, activation
        self.names, self.means, self.multiplier = names, means or [""] * (not names), multiplier
        self.add_state("outputs", [], "cat")
        self.add_state("targets", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        self.outputs.append(outputs)
        self.targets.append(targets)

    def compute(self) -> dict[str, Any]:
        outputs, targets = dim_zero_cat(self.outputs).cpu(), dim_zero_cat(self.targets).cpu()
        result = self.formula(predict(outputs, self.activation), targets)
        if isinstance(result, Mapping):
            return with_names("", result, self.multiplier)
        return name_values(as_vector(result) * self.multiplier, self.names, self.means)


def as_vector(result: Any) -> Tensor:
    parts = result if isinstance(result, list | tuple) else [result]
    return torch.cat([torch.as_tensor(part).float().flatten() for part in parts])


def name_values(values: Tensor, names: list[str] | None, means: list[str]) -> dict[str, Tensor]:
    """A lone name with `{}` in it is formatted with the number of each value."""
    if names and len(names) == 1 and "{" in names[0]:
        names = [names[0].format(index) for index in range(len(values))]
    return dict.fromkeys(means, values.mean()) | dict(zip(names or (), values, strict=False))


class MetricObject(Metric):
    """Holds a metric in Catalyst's form, which names its own values. Each rank has its own."""

    prefix = ""

    def __init__(self, metric: Any) -> None:
        super().__init__()
        self.metrics = [metric]  # in a list, since it is no module
        self.is_of_batches = hasattr(metric, "update_key_value")
        metric.reset(*() if self.is_of_batches else (0, 0))

    def update(self, *args: Any, **kwargs: Any) -> None:
        if self.is_of_batches:
            self.of_batch = self.metrics[0].update_key_value(*args, **kwargs)
        else:
            self.metrics[0].update(*args, **kwargs)

    def compute(self) -> dict[str, Tensor]:
        values = self.metrics[0].compute_key_value()
        return {name: torch.as_tensor(value) for name, value in values.items()}
