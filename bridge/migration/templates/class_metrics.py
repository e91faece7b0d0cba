"""Metrics of a whole loader's classes, by Catalyst's formulas."""

from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from .formulas import areas_by_channel, counts_by_class, overlap, predict, roc_area


def by_class(values: Tensor, names: list[str] | None = None) -> dict[str, Tensor]:
    names = names or [f"/class_{index:02}" for index in range(len(values))]
    return dict(zip(names, values, strict=False))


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


class ThresholdedF1(Metric):
    """Precision (`ppv`), recall (`tpr`) and `f1` of each column, and their means.

    Args:
        classes: The names of the first columns, which are scored.
        threshold: A score above it is positive.
        activation: A class of `torch.nn`.
        is_lenient: 0/0 is 1, and not 0.
    """

    prefix = ""
    counts: list[Tensor]

    def __init__(
        self,
        classes: list[str],
        threshold: float = 0.5,
        activation: str | None = None,
        is_lenient: bool = False,
    ) -> None:
        super().__init__()
        self.classes, self.threshold = classes, threshold
        self.activation, self.is_lenient = activation, is_lenient
        self.add_state("counts", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        predicted = predict(outputs, self.activation, self.threshold)
        columns = predicted.shape[1] if predicted.ndim > 1 else 1
        if targets.ndim == 1 and columns > 1:
            targets = nn.functional.one_hot(targets.long(), columns)
        predicted, true = (
            side.reshape(len(side), side.shape[1] if side.ndim > 1 else 1, -1)[
                :, : len(self.classes)
            ]
            for side in (predicted, targets.float())
        )
        self.counts.append(torch.stack([predicted * true, predicted, true]).sum((1, 3))[None])

    def compute(self) -> dict[str, Tensor]:
        right, predicted, true = dim_zero_cat(self.counts).cpu().double().sum(0)
        ppv, tpr = ((right + 1e-5 * self.is_lenient) / (one + 1e-5) for one in (predicted, true))
        scores = {"ppv": ppv, "tpr": tpr, "f1": 2 * ppv * tpr / (ppv + tpr + 1e-5)}
        return {
            f"{name}/{label}": value
            for name, values in scores.items()
            for label, value in (("_mean", values.mean()), *zip(self.classes, values, strict=True))
        }


class LabelOverlap(Metric):
    """`dice` or `iou` of each pixel's best channel against a map of labels, over the loader.

    Args:
        kind: `dice` or `iou`.
        means: The names of the classes' mean.
        names: Those of the classes' values, with None for a class that is left out. A text is
            formatted with the number of each class.
        averages_named: The mean leaves those classes out too.
    """

    prefix = ""
    counts: list[Tensor]

    def __init__(
        self,
        kind: str,
        means: list[str],
        names: list[str | None] | str | None = None,
        averages_named: bool = False,
    ) -> None:
        super().__init__()
        self.kind, self.means, self.names = kind, means, names or []
        self.averages_named = averages_named
        self.add_state("counts", [], "cat")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        classes, true = outputs.shape[1], targets.flatten().long()
        is_counted = (true >= 0) & (true < classes)  # a label such as 255 marks a pixel to ignore
        predicted, true = outputs.argmax(1).flatten()[is_counted], true[is_counted]
        sides = true[predicted == true], predicted, true
        self.counts.append(torch.stack([side.bincount(minlength=classes) for side in sides])[None])

    def compute(self) -> dict[str, Tensor]:
        right, predicted, true = dim_zero_cat(self.counts).cpu().sum(0).double()
        if self.kind == "dice":
            scores = (2 * right + 1e-7) / (predicted + true + 1e-7)
        else:
            scores = (right + 1e-7) / (predicted + true - right + 1e-7)
        names = self.names
        if isinstance(names, str):
            names = [names.format(index) for index in range(len(scores))]
        named = {name: score for name, score in zip(names, scores, strict=False) if name}
        averaged = torch.stack([*named.values()]) if self.averages_named else scores
        return named | dict.fromkeys(self.means, averaged.mean())


class CMC(Metric):
    """The share of queries with a match among their k nearest gallery items, for each of `topk`.

    With `swaps`, the gallery is looked up among the queries.
    """

    embeddings: list[Tensor]
    is_query: list[Tensor]
    labels: list[Tensor]

    def __init__(self, topk: list[int], swaps: bool = False) -> None:
        super().__init__()
        self.topk, self.swaps = topk, swaps
        for name in ("embeddings", "is_query", "labels"):
            self.add_state(name, [], "cat")

    def update(self, embeddings: Tensor, is_query: Tensor, labels: Tensor) -> None:
        self.embeddings.append(embeddings.float())
        self.is_query.append(is_query.long())
        self.labels.append(labels)

    def compute(self) -> dict[str, Tensor]:
        embeddings, labels = dim_zero_cat(self.embeddings).cpu(), dim_zero_cat(self.labels).cpu()
        asks = dim_zero_cat(self.is_query).cpu().bool() != self.swaps
        nearest = torch.cdist(embeddings[asks], embeddings[~asks]).argsort()
        matches = (labels[asks].reshape(-1, 1) == labels[~asks]).gather(1, nearest)
        return {f"{k:02}": matches[:, :k].any(1).float().mean() for k in self.topk}
