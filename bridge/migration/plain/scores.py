"""Catalyst's metric callbacks beside top-k accuracy, as classes of `templates/metrics.py`.

One name stood for several formulas over the years, so a callback is built and asked for its own.
"""

from dataclasses import dataclass
from typing import Any

from bridge.generations.v19.metrics import base as v19
from bridge.generations.v20.metrics import by_class, until_20_11
from bridge.metrics import curves, empty_masks, overlap, precision_recall, regions
from bridge.migration.draft import NotPlainError
from bridge.migration.plain.arguments import Arguments

CALLBACKS = (
    "AUCCallback",
    "DiceCallback",
    "F1ScoreCallback",
    "IOUCallback",
    "IouCallback",
    "JaccardCallback",
    "PrecisionCallback",
    "PrecisionRecallF1SupportCallback",
    "RecallCallback",
)

# With what each gives for masks that are rightly empty.
_POOLED_OVERLAPS: dict[Any, tuple[str, int]] = {
    overlap.pooled_dice: ("dice", 0),
    overlap.pooled_iou: ("iou", 0),
    empty_masks.dice_or_one: ("dice", 1),
    empty_masks.dice_or_two: ("dice", 2),
    empty_masks.iou_or_one: ("iou", 1),
}
_CHANNEL_OVERLAPS = {by_class.DiceCallback: "dice", by_class.IouCallback: "iou"}
_CLASS_SCORES = {
    by_class.PrecisionCallback: "precision",
    by_class.RecallCallback: "recall",
    by_class.F1ScoreCallback: "fbeta",
}
_AVERAGES = ("/_micro", "/_macro", "/_weighted")
_ANY_CLASS = "/class_NN"


@dataclass
class Formula:
    kind: str
    settings: dict[str, Any]
    endings: tuple[str, ...] = ("",)
    """Of the names that it logs."""
    needs_labels: bool = False

    def __post_init__(self) -> None:
        self.settings = {
            k: it for k, it in self.settings.items() if it is not None and it is not False
        }

    @property
    def is_of_batches(self) -> bool:
        return self.kind.startswith("Batch")


def read(arguments: Arguments) -> tuple[str, Formula]:
    """Its name in the YAML, and its formula."""
    callback = arguments.part.build()
    if hasattr(callback, "metric_fn") or isinstance(callback, v19.MeterMetricsCallback):
        name, formula = arguments.take("prefix"), _of_function(callback, arguments)
    else:
        name, formula = _of_object(callback.metric, arguments)
    if formula is None:
        raise NotPlainError(f"{arguments.part.name}, as this release had it")
    return name, formula


def decisions(arguments: Arguments, full_marks: float) -> Formula | None:
    """The accuracy of yes-or-no decisions, which AccuracyCallback gave up to 20.07."""
    if not (threshold := arguments.take("threshold")):
        return None
    settings = {"threshold": threshold, "activation": _activation(arguments)}
    return Formula("BatchAccuracy", settings | {"full_marks": full_marks})


def _activation(arguments: Arguments, otherwise: str | None = None) -> str | None:
    name = arguments.take("activation", default=otherwise)
    return None if name is None or name.lower() == "none" else name


def _settings(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {"activation": _activation(arguments), **{it: arguments.take(it) for it in names}}


def _of_function(callback: Any, arguments: Arguments) -> Formula | None:
    """19.x and 20.x."""
    kind, function = type(callback), getattr(callback, "metric_fn", None)
    if isinstance(callback, v19.MeterMetricsCallback):
        arguments.take("class_names", "num_classes", "activation")
        names = [f"/class_{it}" for it in callback.class_names or range(callback.num_classes)]
        settings: dict[str, Any] = {"activation": _activation(arguments, callback.activation)}
        return _auc(settings | {"columns": len(names), "mean_name": "/_mean"}, True, names)
    if kind is until_20_11.AUCCallback:
        return _auc({"squash": True, "mean_name": "/mean"}, True, arguments.take("class_args"))
    if kind is by_class.AUCCallback:
        activation = _activation(arguments)
        settings = {"activation": activation, "squash": activation not in ("Sigmoid", "Softmax")}
        return _auc(settings, arguments.take("per_class"), arguments.take("class_args"))
    if kind in _CHANNEL_OVERLAPS:
        settings = _settings(arguments, "threshold", "eps") | {"by_channel": True}
        return Formula("BatchOverlap", {"kind": _CHANNEL_OVERLAPS[kind], **settings})
    if kind in _CLASS_SCORES:
        arguments.take("num_classes")  # the model's width overrules it
        settings = {"kind": _CLASS_SCORES[kind], **_settings(arguments, "beta", "eps")}
        return Formula("BatchClassScore", settings, needs_labels=True)
    if function is overlap.pooled_f1_score:
        return Formula("BatchFBeta", _settings(arguments, "threshold", "beta", "eps"))
    if function in _POOLED_OVERLAPS:
        name, if_empty = _POOLED_OVERLAPS[function]
        settings = _settings(arguments, "threshold", "eps") | {"if_empty": if_empty}
        return Formula("BatchOverlap", {"kind": name, **settings})
    return None


def _of_object(metric: Any, arguments: Arguments) -> tuple[str, Formula | None]:
    """21.x and 22.x, from the release that gave the averages their lasting names."""
    arguments.take("log_on_batch", "compute_per_class_metrics")
    prefix, per_class = arguments.take("prefix", default=""), metric.compute_per_class_metrics
    if isinstance(metric, curves.AUCMetric):
        has_averages = type(metric).compute_key_value is curves.AUCMetric.compute_key_value
        return f"{prefix}auc", _auc(
            {"averages": has_averages, "squash": not has_averages}, per_class, None
        )
    if metric._average_mark != "_":
        return prefix, None
    if isinstance(metric, regions.RegionBasedMetric):
        names = [f"/{it}" for it in arguments.take("class_names", default=())] or None
        settings = {"kind": metric.metric_name, "threshold": arguments.take("threshold")}
        settings |= {"per_class": per_class, "class_names": names if per_class else None}
        endings = ("", *_AVERAGES[:2], *_classes(per_class, names))
        return prefix + metric.metric_name, Formula("Overlap", settings, endings)
    arguments.take("num_classes")  # the model's width overrules it
    settings = {"zero_division": arguments.take("zero_division"), "per_class": per_class}
    tails = (*_AVERAGES, *_classes(per_class, None))
    endings = tuple(name + tail for name in precision_recall.SCORES for tail in tails)
    formula = Formula(
        "PrecisionRecallF1", settings | {"prefix": prefix}, endings, needs_labels=True
    )
    return f"{prefix}precision_recall_f1", formula


def _auc(settings: dict[str, Any], per_class: bool, names: list[str] | None) -> Formula:
    names = names and [str(it) for it in names]
    averages = _AVERAGES if settings.get("averages") else ()
    endings = (settings.get("mean_name", ""), *averages, *_classes(per_class, names))
    classes = {"per_class": per_class, "class_names": names if per_class else None}
    return Formula("AUC", settings | classes, endings)


def _classes(per_class: bool, names: list[str] | None) -> list[str]:
    return (names or [_ANY_CLASS]) if per_class else []
