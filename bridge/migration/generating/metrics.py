"""The statements and the torchmetrics objects for the built-in metric callbacks."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from bridge.base.introspection import is_built_in
from bridge.descriptions.decisions import Predictions
from bridge.descriptions.metrics import ANY_CLASS, Input, Metric
from bridge.metrics.adapting import AdaptedMetric
from bridge.metrics.formulas import activation_name
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.class_metrics import class_metric
from bridge.migration.generating.losses import put_loss
from bridge.migration.generating.means import deciding_scores
from bridge.migration.generating.shared import homes
from bridge.migration.generating.values import Call
from bridge.migration.generating.writer import Writer, item, keywords
from bridge.migration.observing.recipe import Listener
from bridge.migration.rendering import literal

_WEIGHTS = {"batch_mean": "batches", "sample_mean": "samples", "element_mean": "elements"}
_AVERAGES = ("/_micro", "/_macro", "/_weighted")


class Metrics:
    """Those that keep a state go into the module's `metrics` argument."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._scores: dict[str, Call] = {}
        self._compared: set[str] = set()

    def add(self, listener: Listener, own: Metric) -> None:
        writer, formula = self._writer, own.formula
        if isinstance(held := getattr(listener.callback, "metric", None), AdaptedMetric):
            raise NotPlainError(
                f"a `{type(held.metric).__name__}` in a `{type(listener.callback).__name__}`",
                advice="Give the callback a metric of its own kind, and migrate again.",
            )
        given = ", ".join(argument for one in own.inputs for argument in self._argument(one))
        if formula.name == "function" and not own.inputs:
            raise NotPlainError(f"the metric `{own.name}` of {type(listener.callback).__name__}")
        if formula.name == "criterion":
            value = f"{item('self.criterion', formula.settings['criterion_key'])}({given})"
            writer.add("batch_end", *put_loss(writer, own.name, own.name, value), of=listener)
        elif formula.name == "function" and own.reduction != "whole_loader":
            writer.add("batch_end", *self._own_function(listener, own, given), of=listener)
        elif self._is_top_k(own):
            writer.add("batch_end", *self._top_k(own), of=listener)
        else:
            writer.known += [name for name in own.loader_names if not name.endswith("/std")]
            self._keep(listener, own.name, self._metric_for(listener, own), given)

    def add_predictions(self, listener: Listener, own: Predictions) -> None:
        if own.folder is not None:
            saver = self._ours("SavedOutputs", folder=str(own.folder))
            self._keep(listener, "predictions", saver, f"**{self._writer.output}")

    def finish(self) -> None:
        writer = self._writer
        if not self._scores:
            return
        writer.init.append(
            f"self.scores = Scores({writer.parts.take(writer, 'metrics', self._scores)})"
        )
        if writer.form.has_events:
            return
        if len(self._compared) == 1:  # so the user can add one to the argument
            actions = writer.actions["batch_end"]
            actions[:] = [one for one in actions if not one.lines[0].startswith("self.scores.")]
            update = f"    self.scores.update(loader, name, {self._compared.pop()})"
            writer.add("batch_end", "for name in self.scores.metrics:", update)
        logging = "self.log_dict(self.scores.finish(self.trainer), sync_dist=True)"
        for name in ("validation", "test"):
            writer.methods[f"on_{name}_epoch_end(self)"].append(logging)
        if writer.recipe.trains and all(writer.recipe.plan.loaders.values()):
            writer.methods["on_train_epoch_end(self)"].append(logging)

    def _keep(self, listener: Listener, name: str, metric: Call, given: str) -> None:
        writer = self._writer
        if name in self._scores and self._scores[name] != metric:
            raise NotPlainError(f"two metrics that are both called `{name}`")
        if writer.form.has_events and not self._scores:
            values = "self.scores.finish_loader(loader, self.trainer)"
            writer.add("loader_end", f"{writer.run}.loader_metrics.update({values})")
        self._scores[name] = metric
        self._compared.add(given)
        update = f"self.scores.update(loader, {literal(name)}, {given})"
        writer.add(
            "batch_end", writer.put_all(update) if writer.form.has_events else update, of=listener
        )

    def _source(self, one: Input) -> str:
        return self._writer.output if one.source == "output" else self._writer.input

    def _argument(self, one: Input) -> list[str]:
        value = item(self._source(one), one.key)
        return (
            keywords([(one.keyword, value)]) if one.keyword else ["**" * (one.key is None) + value]
        )

    def _ours(self, name: str, is_partial: bool = False, /, **settings: Any) -> Call:
        given = {
            key: value
            for key, value in settings.items()
            if value is not None and value is not False
        }
        return Call(f"{self._writer.package}.{homes()[name]}.{name}", given, is_partial=is_partial)

    def _own_function(self, listener: Listener, own: Metric, given: str) -> list[str]:
        """It is called as it is, since its value may be trained on."""
        writer, settings = self._writer, dict(own.formula.settings)
        listed = settings.pop("list_args", None)
        function = functools.partial(own.formula.code, **settings) if settings else own.formula.code
        call = writer.held(f"metric_{listener.name}", function)
        if listed is not None:
            writer.known += own.loader_names
            values = f"{call}({given}, {writer.entry('metric_arguments', own.name, list(listed))})"
            return [
                writer.put_all(
                    f"dict(zip({literal(list(own.loader_names))}, {values}, strict=False))"
                )
            ]
        if writer.layout.style != "flat_metrics":
            return writer.put(own.name, f"{call}({given})")
        writer.known.append(own.name)
        return [
            writer.put_all(f"with_names({literal(own.name)}, {call}({given}), {own.multiplier})")
        ]

    # Top-k accuracy

    def _is_top_k(self, own: Metric) -> bool:
        """Of scores against class numbers, for which torchmetrics has the same formula."""
        sample, settings = self._writer.recipe.sample, own.formula.settings
        if own.formula.name != "accuracy" or any(one.keyword for one in own.inputs):
            return False
        forward, batch = self._writer.recipe.plan.forward, sample.batch
        if forward is None or sample.output is None or settings["threshold"] is not None:
            return False
        values = batch if isinstance(batch, Mapping) else {forward.target_key: batch[-1]}
        scores, labels = sample.output.get(own.inputs[0].key or ""), values.get(own.inputs[1].key)
        if not (isinstance(scores, torch.Tensor) and isinstance(labels, torch.Tensor)):
            return False
        fits = scores.ndim == 2 and scores.shape[1] >= max(2, *settings["topk"])
        return (
            fits and labels.ndim == 1 and labels.dtype == torch.long and not settings["activation"]
        )

    def _top_k(self, own: Metric) -> list[str]:
        settings, writer = own.formula.settings, self._writer
        scores, labels = (item(self._source(one), one.key) for one in own.inputs)
        names = [name for name in own.loader_names if not name.endswith("/std")]
        factor = settings["full_marks"] * own.multiplier
        lines = [f"scores, labels = {scores}, {labels}"]
        decides = not (deciding_scores(writer) | writer.texts).isdisjoint(names)
        for k, name in _with_depths(settings["topk"], names):
            if decides:  # torchmetrics rounds otherwise
                marks = f", {factor}" * (factor != 1)
                lines += writer.put(name, f"top_k_accuracy(scores, labels, {k}{marks})")
                continue
            value = f'multiclass_accuracy(scores, labels, scores.shape[1], "micro", top_k={k})'
            lines += writer.put(name, value if factor == 1 else f"{factor} * {value}")
        return lines

    # Those with a state

    def _metric_for(self, listener: Listener, own: Metric) -> Call:
        formula, held = own.formula, getattr(listener.callback, "metric", None)
        is_positional = len(own.inputs) == 2 and all(
            one.key and not one.keyword for one in own.inputs
        )
        names = [name for name in own.loader_names if not name.endswith("/std")]
        if found := class_metric(self._writer, own):
            return found
        if formula.name == "confusion_matrix":
            classes = formula.settings["num_classes"]
            return self._ours(
                "ConfusionImage", num_classes=classes, by_row=formula.settings["normalize"]
            )
        if is_positional and own.reduction == "whole_loader" and own.multiplier == 1:
            found = self._of_whole_loader(own, names)
        if is_positional and found is None and all(name.startswith(own.name) for name in names):
            found = self._of_function(own, names, has_object=hasattr(held, "compute_key_value"))
        if (
            found is None
            and hasattr(held, "compute_key_value")
            and (is_built_in(held) or hasattr(held, "update_key_value"))
        ):
            found = self._ours("MetricObject", metric=held)
        if found is None:
            raise NotPlainError(f"the metric `{own.name}` of {type(listener.callback).__name__}")
        return found

    def _of_whole_loader(self, own: Metric, names: list[str]) -> Call | None:
        kind, settings = own.formula.name, own.formula.settings
        endings = [name.removeprefix(own.name) for name in names]
        classes = [name.removeprefix(own.name) for name in own.class_names]
        are_named = classes not in ([], [f"/class_{ANY_CLASS}"])
        by_class = {"per_class": bool(classes), "class_names": classes if are_named else None}
        others = set(endings[1:]) - {"", "/mean", *classes, *_AVERAGES}
        if (
            kind == "auc"
            and not others
            and names[0].startswith(own.name)
            and endings[0] not in classes
        ):
            squash = settings["squash"] and settings["activation"] not in ("Sigmoid", "Softmax")
            chosen = {name: settings[name] for name in ("activation", "columns")}
            naming = {"mean_name": endings[0] or None, "averages": "/_micro" in endings}
            return self._ours("AUC", **chosen, squash=squash, **naming, **by_class)
        if (
            kind in ("dice", "iou")
            and _is_usual_overlap(settings)
            and "/_micro" in endings
            and not others
        ):
            is_usual = settings.get("eps") == 1e-7
            return (
                self._ours("Overlap", kind=kind, threshold=settings["threshold"], **by_class)
                if is_usual
                else None
            )
        mean = next((name for name in names if name.endswith("f1/_micro")), None)
        if kind == "precision_recall_f1" and settings["task"] == "multiclass" and mean:
            chosen = {
                "zero_division": settings["zero_division"] or None,
                "per_class": bool(classes),
            }
            return self._ours(
                "PrecisionRecallF1", **chosen, prefix=mean.removesuffix("f1/_micro") or None
            )
        return None

    def _of_function(self, own: Metric, names: list[str], has_object: bool) -> Call | None:
        formula, settings = own.formula, own.formula.settings
        is_whole, activation = own.reduction == "whole_loader", settings.get("activation")
        function: Any = formula.function
        if has_object and (is_whole or len(names) != len(settings.get("topk", ()))):
            return None
        if formula.name in ("dice", "iou") and _is_usual_overlap(settings) and not is_whole:
            chosen = {key: settings.get(key) for key in ("threshold", "eps", "by_channel")}
            if_empty = None if settings["if_empty"] == 1 else settings["if_empty"]
            function = self._ours(
                "overlap_score", True, kind=formula.name, **chosen, if_empty=if_empty
            )
        elif formula.name == "pooled_fbeta":
            chosen = {key: settings.get(key) for key in ("threshold", "beta", "eps")}
            function = self._ours("pooled_fbeta", True, **chosen)
        elif formula.name == "function":
            function, activation = functools.partial(formula.code, **settings), None
        elif function is None:
            return None
        elif _activates(function):
            activation = None
        classes = [name.removeprefix(own.name) for name in own.class_names]
        endings = [name.removeprefix(own.name) for name in names]
        listed = endings if settings.get("topk") else classes
        means = [ending for ending in endings if ending not in listed]
        if len(listed) == 1 and listed[0].endswith(ANY_CLASS):
            listed = [listed[0].removesuffix(ANY_CLASS) + "{:02}"]
        return self._ours(
            "WholeLoader" if is_whole else "BatchMean",
            formula=function,
            weigh_by=_WEIGHTS.get(own.reduction),
            activation=activation,
            names=listed or None,
            means=None if means == [""] and not listed else means or None,
            multiplier=None if own.multiplier == 1 else own.multiplier,
        )


def _with_depths(topk: tuple[int, ...], names: list[str]) -> list[tuple[int, str]]:
    """A name without a number stands for the first depth."""
    if len(names) == len(topk):
        return list(zip(topk, names, strict=True))
    return [(next((k for k in topk if f"{k:02}" in name), topk[0]), name) for name in names]


def _is_usual_overlap(settings: Mapping[str, Any]) -> bool:
    return settings["class_dim"] == 1 and settings["weights"] is None


def _activates(function: functools.partial[Any]) -> bool:
    parameter = inspect.signature(function).parameters.get("activation")
    return parameter is not None and activation_name(parameter.default) is not None
