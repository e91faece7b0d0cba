"""Catalyst's metric callbacks beside top-k accuracy, as classes of `templates/metrics.py`.

One name stood for several formulas over the years, so a callback is built and describes itself.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bridge.descriptions import description_of
from bridge.descriptions.metrics import ANY_CLASS, Metric
from bridge.metrics.formulas import activation_name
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


@dataclass
class Formula:
    kind: str
    settings: dict[str, Any]
    endings: tuple[str, ...] = ("",)
    """Of the names that it logs."""
    needs_labels: bool = False

    def __post_init__(self) -> None:
        self.settings = {
            name: value
            for name, value in self.settings.items()
            if value is not None and value is not False
        }

    @property
    def is_of_batches(self) -> bool:
        return self.kind.startswith("Batch")


def read(arguments: Arguments) -> tuple[str, Formula]:
    """Its name in the YAML, and its formula."""
    metric, formula = description_of(arguments.part.build()), None
    if isinstance(metric, Metric) and metric.formula.name in _TRANSLATIONS:
        formula = _TRANSLATIONS[metric.formula.name](metric, arguments)
    if not isinstance(metric, Metric) or formula is None:
        raise NotPlainError(f"{arguments.part.name}, as this release had it")
    arguments.take("prefix", "log_on_batch", "compute_per_class_metrics")
    return metric.name, formula


def decisions(arguments: Arguments, full_marks: float) -> Formula | None:
    """The accuracy of yes-or-no decisions, which AccuracyCallback gave up to 20.07."""
    if not (threshold := arguments.take("threshold")):
        return None
    settings = {"threshold": threshold, "activation": _activation(arguments)}
    return Formula("BatchAccuracy", settings | {"full_marks": full_marks})


def _activation(arguments: Arguments) -> str | None:
    return activation_name(arguments.take("activation"))


def _settings(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {"activation": _activation(arguments), **{name: arguments.take(name) for name in names}}


def _endings(names: Iterable[str], start: str) -> tuple[str, ...]:
    return tuple(name.removeprefix(start) for name in names)


def _class_settings(metric: Metric) -> dict[str, Any]:
    endings = list(_endings(metric.class_names, metric.name))
    are_named = endings not in ([], [f"/class_{ANY_CLASS}"])
    return {"per_class": bool(endings), "class_names": endings if are_named else None}


def _has_micro_average(metric: Metric) -> bool:
    """Under the name that it has had since 21.04."""
    return any(name.endswith("/_micro") for name in metric.loader_names)


def _auc(metric: Metric, arguments: Arguments) -> Formula:
    arguments.take("activation", "num_classes", "class_names", "class_args", "per_class")
    described, endings = metric.formula.settings, _endings(metric.loader_names, metric.name)
    is_probability = described["activation"] in ("Sigmoid", "Softmax")
    settings = {
        "activation": described["activation"],
        "columns": described["columns"],
        "averages": _has_micro_average(metric),
        "squash": described["squash"] and not is_probability,
        "mean_name": endings[0] or None,
    }
    # Beside a mean under the bare name, the template does not repeat it as `/mean`.
    logged = tuple(ending for ending in endings if ending != "/mean" or ending == endings[0])
    return Formula("AUC", settings | _class_settings(metric), logged)


def _overlap(metric: Metric, arguments: Arguments) -> Formula | None:
    kind, described = {"kind": metric.formula.name}, metric.formula.settings
    if metric.reduction != "whole_loader":
        scope = "by_channel" if described["by_channel"] else "if_empty"
        settings = _settings(arguments, "threshold", "eps") | {scope: described[scope]}
        return Formula("BatchOverlap", kind | settings)
    if not _has_micro_average(metric):
        return None
    arguments.take("class_names")
    settings = {"threshold": arguments.take("threshold")} | _class_settings(metric)
    return Formula("Overlap", kind | settings, _endings(metric.loader_names, metric.name))


def _class_score(metric: Metric, arguments: Arguments) -> Formula:
    arguments.take("num_classes")  # the model's width overrules it
    settings = {"kind": metric.formula.name, **_settings(arguments, "beta", "eps")}
    return Formula("BatchClassScore", settings, needs_labels=True)


def _pooled_fbeta(metric: Metric, arguments: Arguments) -> Formula:
    return Formula("BatchFBeta", _settings(arguments, "threshold", "beta", "eps"))


def _precision_recall_f1(metric: Metric, arguments: Arguments) -> Formula | None:
    if not _has_micro_average(metric):
        return None
    arguments.take("num_classes")  # the model's width overrules it
    prefix = arguments.take("prefix", default="")
    settings = {
        "zero_division": arguments.take("zero_division"),
        "per_class": bool(metric.class_names),
        "prefix": prefix,
    }
    endings = _endings(metric.loader_names, prefix)
    return Formula("PrecisionRecallF1", settings, endings, needs_labels=True)


_TRANSLATIONS: dict[str, Callable[[Metric, Arguments], Formula | None]] = {
    "auc": _auc,
    **dict.fromkeys(("dice", "iou"), _overlap),
    **dict.fromkeys(("precision", "recall", "fbeta"), _class_score),
    "pooled_fbeta": _pooled_fbeta,
    "precision_recall_f1": _precision_recall_f1,
}
