"""Descriptions of the callbacks that compute metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description

ANY_CLASS = "NN"
"""In a name, it stands for the number of each class that the data turns out to have."""

Reduction = Literal["batch_mean", "sample_mean", "element_mean", "whole_loader"]
"""How a loader gets its value: as the mean of its batches' values, weighted equally, by samples or
by the targets' elements; or by applying the formula once, to all its rows."""

_DECISIONS = {"activation": None, "threshold": None}
_OVERLAP = _DECISIONS | {"by_channel": False, "class_dim": 1, "weights": None, "if_empty": 1}

FORMULAS: Mapping[str, Mapping[str, Any]] = {
    # Top-k, out of `full_marks`. With a `threshold` and several targets to a row, it is instead the
    # fraction of right elements. A single column holds labels, unless `single_column_is_scores`.
    "accuracy": _DECISIONS | {"topk": (1,), "full_marks": 1, "single_column_is_scores": False},
    "multilabel_accuracy": _DECISIONS,
    # Of all elements together, or `by_channel`. Masks that are rightly empty score `if_empty`.
    "dice": _OVERLAP,
    "iou": _OVERLAP,
    "tversky": _OVERLAP,
    "pooled_fbeta": _DECISIONS,
    # Of each class of a map of labels, from the best scored channel. With `averages_reported`, the
    # mean is that of all the loader's values whose names start with the metric's.
    "label_dice": {"averages_reported": False},
    "label_iou": {"averages_reported": False},
    # Of each class, from the best scored one, where 0/0 is 1.
    "precision": {"activation": None},
    "recall": {"activation": None},
    "fbeta": {"activation": None},
    # Micro, macro and weighted averages, for a `task` of binary, multiclass or multilabel.
    "precision_recall_f1": {},
    # Of each of the first `columns`. If `is_lenient`, 0/0 is 1 and the targets may be soft.
    "thresholded_precision_recall_f1": _DECISIONS,
    # Of each column, or of the first `columns`. `squash` adds a sigmoid if a score is above 1.
    "auc": {"activation": None, "columns": None, "squash": False},
    "average_precision": {"activation": None},
    # Of ranked lists, for each k of `topk`.
    "recall_at_k": {},
    "precision_at_k": {},
    "mrr": {},
    "mrr_of_label": {},
    "map": {},
    "map_of_first_rows": {},
    "ndcg": {},
    # Of embeddings.
    "cmc": {"swaps_queries_and_gallery": False},
    "reid_cmc": {},
    "knn": {},
    "r2": {},
    "perplexity": {"base": 2},
    # An image, and no number.
    "confusion_matrix": {},
    # The runner's criterion, or its entry `criterion_key`. The batch's value keeps its graph.
    "criterion": {"criterion_key": None},
    # The user's code, in `Formula.code`. It may report other names than those described.
    "function": {},
    "metric_object": {},
    "estimator": {},
}
"""Each formula's name, and the settings that it has even where a release offers no choice."""


@dataclass(frozen=True)
class Formula:
    """`name` is in `FORMULAS`. An `activation` among the settings names a class of `torch.nn`."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    code: Any = None
    """The user's function, metric object, meters or estimator."""
    function: Any = field(default=None, compare=False)
    """A built-in function that computes it, with its arguments bound."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", {**FORMULAS[self.name], **self.settings})


@dataclass(frozen=True)
class Input:
    """A value that a formula is given."""

    source: Literal["input", "output", "batch"]
    """The loader's batch, the model's output, or the one dict that holds both."""

    key: str | None
    """None for the whole source, whose entries are then passed by keyword."""

    keyword: str | None = None
    """None if it is passed by position."""


@dataclass(frozen=True, kw_only=True)
class Metric(Description):
    """A callback that reports a formula's values."""

    name: str
    """What the reported names are built on."""

    formula: Formula
    reduction: Reduction
    inputs: tuple[Input, ...] = ()
    """The predictions first, and then the targets."""

    multiplier: float = 1.0
    batch_names: tuple[str, ...] = ()
    loader_names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    """Those of `loader_names` that belong to single classes, in the order of the classes."""
