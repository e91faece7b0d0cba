"""Metrics of a whole loader's classes, by the formulas that Catalyst had before 21.x."""

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from .metrics import predict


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
