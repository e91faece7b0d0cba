"""How well the labels of the nearest neighbours predict a sample's own. Needs scikit-learn."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import functional

from bridge.base.extras import require

SCORES: dict[str, Any] = {
    "accuracy": functional.accuracy,
    "recall": functional.recall,
    "precision": functional.precision,
    "f1-score": functional.f1_score,
}


def vote(known: Tensor, labels: Tensor, queries: Tensor | None, k: int, distance: str) -> Tensor:
    """The commonest of k labels, the lowest on a tie. Without `queries`, each of `known` is one."""
    library = require("sklearn.neighbors", "KNNMetricCallback")
    search = library.NearestNeighbors(n_neighbors=k, metric=distance, algorithm="brute")
    asked = None if queries is None else queries.numpy()
    nearest = search.fit(known.numpy()).kneighbors(asked, return_distance=False)
    return labels[torch.from_numpy(nearest)].mode(1).values


def score(name: str, guesses: Tensor, labels: Tensor, classes: int) -> tuple[float, list[float]]:
    """The whole score and, for more than two classes, those of which it is the mean."""
    if classes == 2:
        return SCORES[name](guesses, labels, "binary").item(), []
    task = {"task": "multiclass", "num_classes": classes}
    if name == "accuracy":
        return SCORES[name](guesses, labels, **task).item(), []
    mean = SCORES[name](guesses, labels, **task, average="macro")
    return mean.item(), SCORES[name](guesses, labels, **task, average="none").tolist()


def leave_one_out(
    features: Tensor, labels: Tensor, name: str, classes: int, k: int, distance: str
) -> list[float]:
    """The whole score of the rows among themselves, followed by any that the classes have."""
    labels = labels.long().flatten()
    whole, of_classes = score(name, vote(features, labels, None, k, distance), labels, classes)
    return [whole, *of_classes]
