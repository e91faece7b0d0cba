"""The objects for the metrics that only the releases before 21.x had."""

from collections.abc import Iterator
from typing import Any

from bridge.descriptions.metrics import Metric
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.values import Call
from bridge.migration.generating.writer import Writer


def class_metric(writer: Writer, own: Metric) -> Call | None:
    kind, settings = own.formula.name, own.formula.settings

    def ours(name: str, **arguments: Any) -> Call:
        given = {key: one for key, one in arguments.items() if one is not None and one is not False}
        return Call(f"{writer.package}.class_metrics.{name}", given)

    if kind == "thresholded_precision_recall_f1" and own.name == "ppv_tpr_f1":
        classes = [name.removeprefix("ppv/") for name in own.class_names if name.startswith("ppv/")]
        chosen = {name: settings[name] for name in ("threshold", "activation", "is_lenient")}
        return ours("ThresholdedF1", classes=classes, **chosen)
    if kind in ("label_dice", "label_iou"):
        return ours("LabelOverlap", kind=kind.removeprefix("label_"), **_label_names(writer, own))
    if kind == "cmc" and writer.layout.style != "shared_batch":
        return ours("CMC", topk=list(settings["topk"]), swaps=settings["swaps_queries_and_gallery"])
    if kind == "knn" and settings["loader_pairs"]:
        raise NotPlainError(
            f"`cv_loader_names` of the metric `{own.name}`, which scores one loader by another",
            advice="Leave that argument out, and migrate again.",
        )
    if kind == "knn":
        endings = [name.removeprefix(own.name) for name in own.loader_names]
        arguments = {"formula": own.formula.function, "names": endings}
        return Call(f"{writer.package}.metrics.WholeLoader", arguments)
    return None


def _label_names(writer: Writer, own: Metric) -> dict[str, Any]:
    settings, start = own.formula.settings, f"{own.name}_"
    by_index = dict(zip(settings["reported_classes"] or (), own.class_names, strict=False))
    names: Any = [by_index.get(index) for index in range(max(by_index, default=-1) + 1)] or None
    if settings["averages_reported"]:
        names = names or start.replace("{", "{{").replace("}", "}}") + "{}"
        for name in _other_names(writer, own):
            if name.startswith(start):
                raise NotPlainError(
                    f"`{start}mean`, which may average `{name}` too",
                    advice="Give one of the two another prefix, and migrate again.",
                )
    means = [name for name in own.loader_names if name not in own.class_names]
    return {"means": means, "names": names, "averages_named": settings["averages_reported"]}


def _other_names(writer: Writer, own: Metric) -> Iterator[str]:
    """Those of the values that other callbacks may publish as a loader ends."""
    yield from sorted(writer.texts.difference(own.loader_names))
    for _, other in writer.recipe.described(Metric):
        if other is not own and other.reduction == "whole_loader":
            yield from other.loader_names
