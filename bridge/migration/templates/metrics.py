"""Metrics by Catalyst's formulas.

Those of torchmetrics take hard masks, have no epsilon and rank tied scores otherwise, so their
numbers differ a little. Any of them can be named under `metrics` in the YAML too.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.classification import MulticlassConfusionMatrix
from torchmetrics.utilities import dim_zero_cat

from .means import RunningMean, precise


class Scores:
    """Keeps a copy of each metric for each loader, for the length of an epoch."""

    def __init__(self, metrics: dict[str, Metric]) -> None:
        self.metrics = metrics
        self.running: dict[tuple[str, str], Metric] = {}

    def update(self, loader: str, name: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Returns the batch's own values, where the metric has such."""
        args, kwargs = apply_to_collection((args, kwargs), Tensor, widened)
        if (loader, name) not in self.running:
            tensors = (value for value in (*args, *kwargs.values()) if torch.is_tensor(value))
            self.running[loader, name] = self.metrics[name].clone().to(next(tensors).device)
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


def widened(values: Tensor) -> Tensor:
    return (
        values.detach().float() if values.dtype in (torch.half, torch.bfloat16) else values.detach()
    )


def with_names(name: str, result: Any, multiplier: float = 1) -> dict[str, Any]:
    """A value under its name, or each of a dict's under the name and its key."""
    pairs = result.items() if isinstance(result, Mapping) else [("", result)]
    return {
        f"{name}{key}": value if multiplier == 1 else value * multiplier for key, value in pairs
    }


def predict(outputs: Tensor, activation: str | None, threshold: float | None = None) -> Tensor:
    """`activation` names a class of `torch.nn`. Without a `threshold`, the result is soft."""
    scores = getattr(nn, activation)()(outputs) if activation else outputs
    return scores if threshold is None else (scores > threshold).float()


def top_k_accuracy(scores: Tensor, labels: Tensor, k: int, full_marks: float = 1) -> Tensor:
    hits = scores.topk(k).indices == labels[:, None]
    return hits.sum(dtype=torch.float32) * (full_marks / len(labels))


def overlap(kind: str, shared: Tensor, both: Tensor, eps: float, if_empty: float = 1) -> Tensor:
    """Dice or IoU, from the area that is shared and the sum of the two areas."""
    credit = if_empty * eps * (both == 0)
    if kind == "dice":
        return (2 * shared + credit) / (both + eps)
    return (shared + credit) / (both - shared + eps)


def areas_by_channel(predicted: Tensor, targets: Tensor) -> Tensor:
    pairs = torch.stack([predicted * targets, predicted + targets])
    return pairs.transpose(1, 2).flatten(2).sum(2)


def counts_by_class(outputs: Tensor, targets: Tensor) -> Tensor:
    """How often each class was rightly predicted, predicted at all, and true."""
    predicted = nn.functional.one_hot(outputs.argmax(1), outputs.shape[1])
    true = nn.functional.one_hot(targets.long().flatten(), outputs.shape[1])
    return torch.stack([predicted * true, predicted, true]).sum(1).float()


def by_class(values: Tensor, names: list[str] | None = None) -> dict[str, Tensor]:
    names = names or [f"/class_{index:02}" for index in range(len(values))]
    return dict(zip(names, values, strict=False))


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


def overlap_score(
    outputs: Tensor,
    targets: Tensor,
    kind: str,
    threshold: float | None = None,
    eps: float = 1e-7,
    if_empty: float = 1,
    by_channel: bool = False,
) -> Tensor:
    """`dice` or `iou` of a batch as a whole, or of each of its channels."""
    predicted = predict(outputs, None, threshold)
    if by_channel:
        shared, both = areas_by_channel(predicted, targets)
    else:
        shared, both = (predicted * targets).sum(), predicted.sum() + targets.sum()
    return overlap(kind, shared, both, eps, if_empty)


def pooled_fbeta(
    outputs: Tensor,
    targets: Tensor,
    threshold: float | None = None,
    beta: float = 1,
    eps: float = 1e-7,
) -> Tensor:
    """The F-score of all the elements of a batch."""
    predicted = predict(outputs, None, threshold)
    credit = (1 + beta**2) * (predicted * targets).sum()
    return (credit + eps) / (beta**2 * targets.sum() + predicted.sum() + eps)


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


class ConfusionImage(MulticlassConfusionMatrix):
    """Goes to TensorBoard as an image: a row for each true class, the brighter the more often."""

    def __init__(self, num_classes: int, by_row: bool = False) -> None:
        super().__init__(num_classes, normalize="true" if by_row else None)

    def report(self, loader: str, name: str, trainer: Trainer) -> None:
        counts = self.compute().float()
        cell = max(256 // len(counts), 1)
        image = (counts / counts.max()).repeat_interleave(cell, 0).repeat_interleave(cell, 1)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(f"{loader}/{name}", image[None], trainer.current_epoch)


class SavedOutputs(Metric):
    """Saves a loader's outputs in `folder`, as `{loader}.{key}.npy`."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder
        self.batches: list[dict[str, Tensor]] = []

    def update(self, **outputs: Tensor) -> None:
        self.batches.append({key: values.cpu() for key, values in outputs.items()})

    def compute(self) -> dict[str, Tensor]:
        return {key: torch.cat([batch[key] for batch in self.batches]) for key in self.batches[0]}

    def report(self, loader: str, name: str, trainer: Trainer) -> None:
        rank = f".rank{trainer.global_rank}" if trainer.world_size > 1 else ""
        os.makedirs(self.folder, exist_ok=True)
        for key, values in self.compute().items():
            np.save(os.path.join(self.folder, f"{loader}.{key}{rank}.npy"), values.numpy())


class Overlap(Metric):
    """`dice` or `iou` of the whole loader's channels."""

    areas: list[Tensor]

    def __init__(
        self,
        kind: str,
        threshold: float | None = None,
        per_class: bool = False,
        class_names: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.kind, self.threshold = kind, threshold
        self.per_class, self.class_names = per_class, class_names
        self.add_state("areas", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        self.areas.append(areas_by_channel(predict(outputs, None, self.threshold), targets)[None])

    def compute(self) -> dict[str, Tensor]:
        shared, both = dim_zero_cat(self.areas).sum(0)
        values = overlap(self.kind, shared, both, 1e-7)
        micro = overlap(self.kind, shared.sum(), both.sum(), 1e-7)
        means = {"": values.mean(), "/_macro": values.mean(), "/_micro": micro}
        return means | (by_class(values, self.class_names) if self.per_class else {})


class PrecisionRecallF1(Metric):
    """`precision`, `recall` and `f1` of the whole loader: micro, macro and weighted."""

    counts: list[Tensor]

    def __init__(self, zero_division: float = 0, per_class: bool = False, prefix: str = "") -> None:
        super().__init__()
        self.zero_division, self.per_class, self.prefix = zero_division, per_class, prefix
        self.add_state("counts", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        self.counts.append(counts_by_class(outputs, targets)[None])

    def scores(self, right: Tensor, predicted: Tensor, true: Tensor) -> dict[str, Tensor]:
        precision = (right / predicted).nan_to_num(self.zero_division)
        recall = (right / true).nan_to_num(self.zero_division)
        f1 = 2 * precision * recall / (precision + recall + 1e-5)
        return {"precision": precision, "recall": recall, "f1": f1}

    def compute(self) -> dict[str, Tensor]:
        counts = dim_zero_cat(self.counts).sum(0)
        support, micro = counts[2], self.scores(*counts.sum(1))
        values: dict[str, Tensor] = {}
        for name, of_classes in self.scores(*counts).items():
            weighted = (of_classes * support).sum() / support.sum()
            own = {"/_micro": micro[name], "/_macro": of_classes.mean(), "/_weighted": weighted}
            own |= by_class(of_classes) if self.per_class else {}
            values |= {name + key: value for key, value in own.items()}
        if self.per_class:
            values |= {f"support{key}": value for key, value in by_class(support).items()}
        return values


def roc_area(scores: Tensor, targets: Tensor) -> Tensor:
    """Tied scores keep their order. NaN unless there are both positive and negative samples."""
    hits = targets[scores.argsort(descending=True)].double()
    return (hits.cumsum(0) * (1 - hits)).sum() / (hits.sum() * (1 - hits).sum())


class AUC(Metric):
    """The area under the ROC curve of each column, over the whole loader.

    Args:
        activation: A class of `torch.nn`.
        squash: Apply a sigmoid too, if a score is above 1.
        columns: Score only the first so many.
        mean_name: What the name of their mean ends in.
        averages: Add `/_micro`, `/_macro` and `/_weighted`.
        per_class: Add each column's value.
        class_names: What the names of those end in.
    """

    scores: list[Tensor]
    targets: list[Tensor]

    def __init__(
        self,
        activation: str | None = None,
        squash: bool = False,
        columns: int | None = None,
        mean_name: str = "",
        averages: bool = False,
        per_class: bool = False,
        class_names: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.activation, self.squash, self.columns = activation, squash, columns
        self.mean_name, self.averages = mean_name, averages
        self.per_class, self.class_names = per_class, class_names
        self.add_state("scores", [], "cat")
        self.add_state("targets", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        scores = predict(outputs, self.activation).reshape(len(outputs), -1)
        if targets.ndim == 1 and scores.shape[1] > 1:
            targets = nn.functional.one_hot(targets.long(), scores.shape[1])
        self.scores.append(scores[:, : self.columns])
        self.targets.append(targets.reshape(len(targets), -1)[:, : self.columns].float())

    def compute(self) -> dict[str, Any]:
        scores, targets = dim_zero_cat(self.scores).cpu(), dim_zero_cat(self.targets).cpu()
        if self.squash and scores.max() > 1:
            scores = scores.sigmoid()
        of_classes = torch.stack(
            [roc_area(*pair) for pair in zip(scores.T, targets.T, strict=True)]
        )
        values = {self.mean_name: of_classes.mean()}
        if self.averages:
            values["/_micro"] = roc_area(scores.flatten(), targets.flatten())
            values |= {
                "/_macro": of_classes.mean(),
                "/_weighted": (of_classes * targets.mean(0)).sum(),
            }
        return values | (by_class(of_classes, self.class_names) if self.per_class else {})
