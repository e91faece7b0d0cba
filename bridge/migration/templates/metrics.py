"""Metrics by Catalyst's formulas.

Those of torchmetrics take hard masks, have no epsilon and rank tied scores otherwise, so their
numbers differ a little. Any of them can be named under `metrics` in the YAML too.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class Scores:
    """Keeps a copy of each metric for each loader, for the length of an epoch."""

    def __init__(self, metrics: dict[str, Metric]) -> None:
        self.metrics = metrics
        self.running: dict[tuple[str, str], Metric] = {}

    def update(self, loader: str, outputs: Tensor, targets: Tensor, *names: str) -> None:
        """Those that are named, or else all."""
        for name in names or self.metrics:
            if (loader, name) not in self.running:
                self.running[loader, name] = self.metrics[name].clone().to(outputs.device)
            self.running[loader, name].update(outputs.detach().float(), targets)

    def finish(self) -> dict[str, Tensor]:
        """The values by `loader/name`. A metric that gives several adds its keys to the name."""
        values = {}
        for (loader, name), metric in self.running.items():
            result, start = metric.compute(), getattr(metric, "prefix", name)
            for key, value in result.items() if isinstance(result, dict) else [("", result)]:
                values[f"{loader}/{start}{key}"] = value.float().to(metric.device)
        self.running.clear()
        return values


def predict(outputs: Tensor, activation: str | None, threshold: float | None = None) -> Tensor:
    """`activation` names a class of `torch.nn`. Without a `threshold`, the result is soft."""
    scores = getattr(nn, activation)()(outputs) if activation else outputs
    return scores if threshold is None else (scores > threshold).float()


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


class MeanOfBatches(Metric):
    total: Tensor
    weight: Tensor

    def __init__(self, weigh_by_size: bool) -> None:
        super().__init__()
        self.weigh_by_size = weigh_by_size
        self.add_state("total", torch.tensor(0.0), "sum")
        self.add_state("weight", torch.tensor(0.0), "sum")

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        weight = len(targets) if self.weigh_by_size else 1
        self.total += self.score(outputs, targets) * weight
        self.weight += weight

    def compute(self) -> Tensor:
        return self.total / self.weight


class BatchOverlap(MeanOfBatches):
    """`dice` or `iou` of each batch: as a whole, or the mean of its channels."""

    def __init__(
        self,
        kind: str,
        activation: str | None = None,
        threshold: float | None = None,
        eps: float = 1e-7,
        if_empty: float = 1,
        by_channel: bool = False,
        weigh_by_size: bool = False,
    ) -> None:
        super().__init__(weigh_by_size)
        self.kind, self.activation, self.threshold = kind, activation, threshold
        self.eps, self.if_empty, self.by_channel = eps, if_empty, by_channel

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predicted = predict(outputs, self.activation, self.threshold)
        if self.by_channel:
            shared, both = areas_by_channel(predicted, targets)
        else:
            shared, both = (predicted * targets).sum(), predicted.sum() + targets.sum()
        return overlap(self.kind, shared, both, self.eps, self.if_empty).mean()


class BatchFBeta(MeanOfBatches):
    """The F-score of all the elements of each batch."""

    def __init__(
        self,
        activation: str | None = None,
        threshold: float | None = None,
        beta: float = 1,
        eps: float = 1e-7,
        weigh_by_size: bool = False,
    ) -> None:
        super().__init__(weigh_by_size)
        self.activation, self.threshold, self.beta, self.eps = activation, threshold, beta, eps

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predicted = predict(outputs, self.activation, self.threshold)
        credit = (1 + self.beta**2) * (predicted * targets).sum()
        return (credit + self.eps) / (self.beta**2 * targets.sum() + predicted.sum() + self.eps)


class BatchClassScore(MeanOfBatches):
    """`precision`, `recall` or `fbeta` of each batch: the mean of its classes, where 0/0 is 1."""

    def __init__(
        self,
        kind: str,
        activation: str | None = None,
        beta: float = 1,
        eps: float = 1e-7,
        weigh_by_size: bool = False,
    ) -> None:
        super().__init__(weigh_by_size)
        self.kind, self.activation, self.beta, self.eps = kind, activation, beta, eps

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        counts = counts_by_class(predict(outputs, self.activation), targets)
        right, predicted, true = counts + self.eps
        precision, recall = right / predicted, right / true
        fbeta = (1 + self.beta**2) * precision * recall / (self.beta**2 * precision + recall)
        return {"precision": precision, "recall": recall, "fbeta": fbeta}[self.kind].mean()


class BatchAccuracy(MeanOfBatches):
    """The share of right yes-or-no decisions. With one to a sample, it is out of `full_marks`."""

    def __init__(
        self,
        threshold: float,
        activation: str | None = None,
        full_marks: float = 1,
        weigh_by_size: bool = False,
    ) -> None:
        super().__init__(weigh_by_size)
        self.threshold, self.activation, self.full_marks = threshold, activation, full_marks

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predicted = predict(outputs, self.activation, self.threshold)
        share = (predicted.flatten() == targets.long().flatten()).float().mean()
        return share * (self.full_marks if targets.numel() == len(targets) else 1)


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
        each = overlap(self.kind, shared, both, 1e-7)
        micro = overlap(self.kind, shared.sum(), both.sum(), 1e-7)
        means = {"": each.mean(), "/_macro": each.mean(), "/_micro": micro}
        return means | (by_class(each, self.class_names) if self.per_class else {})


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
        for name, each in self.scores(*counts).items():
            weighted = (each * support).sum() / support.sum()
            own = {"/_micro": micro[name], "/_macro": each.mean(), "/_weighted": weighted}
            own |= by_class(each) if self.per_class else {}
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
        each = torch.stack([roc_area(*pair) for pair in zip(scores.T, targets.T, strict=True)])
        values = {self.mean_name: each.mean()}
        if self.averages:
            values["/_micro"] = roc_area(scores.flatten(), targets.flatten())
            values |= {"/_macro": each.mean(), "/_weighted": (each * targets.mean(0)).sum()}
        return values | (by_class(each, self.class_names) if self.per_class else {})
