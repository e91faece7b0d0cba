"""Adapters from a metric function to one whose values are named. What they return pickles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from bridge.descriptions.metrics import ANY_CLASS, Formula
from bridge.metrics.formulas import activation_name, formula_of
from bridge.metrics.numbers import as_floats
from bridge.utils.activations import get_activation_fn

MetricFn = Callable[..., Any]


def _activated(
    metric_fn: MetricFn, activate: MetricFn, outputs: Any, targets: Any, *args: Any, **kwargs: Any
) -> Any:
    return metric_fn(activate(outputs), targets, *args, **kwargs)


def wrap_metric_fn_with_activation(metric_fn: MetricFn, activation: str | None = None) -> MetricFn:
    return partial(_activated, metric_fn, get_activation_fn(activation))


def _by_depth(metric_fn: MetricFn, depths: Sequence[int], /, *args: Any, **kwargs: Any) -> Any:
    values = metric_fn(*args, **{"topk": depths, **kwargs})
    named = {}
    for k, at_k in zip(depths, values, strict=False):
        if type(at_k) is Tensor or not isinstance(at_k, Mapping):
            named[f"{k:02}"] = at_k
        else:
            named.update({f"{name}{k:02}": value for name, value in at_k.items()})
    return named


def wrap_topk_metric2dict(metric_fn: MetricFn, topk_args: Sequence[int]) -> MetricFn:
    """Names the values `01`, `03` and so on."""
    return partial(_by_depth, metric_fn, topk_args)


def _by_class_name(
    metric_fn: MetricFn,
    names: Sequence[str] | None,
    means: Sequence[str],
    /,
    *args: Any,
    **kwargs: Any,
) -> dict[str, float]:
    scores = metric_fn(*args, **kwargs)
    if names is None:
        names = [f"/class_{index:02}" for index in range(len(scores))]
    return as_floats(dict(zip(names, scores, strict=False)) | dict.fromkeys(means, scores.mean()))


def _by_class(reader: object, /, *args: Any, **kwargs: Any) -> dict[str, float]:
    """What stored callbacks call, with a first argument that is no longer needed."""
    return _by_class_name(*args, **kwargs)


def wrap_class_metric2dict(
    metric_fn: MetricFn, per_class: bool = False, class_args: Sequence[str] | None = None
) -> MetricFn:
    """Names the mean `""`; with `per_class` or `class_args` also `/mean`, and each class."""
    if per_class or class_args:
        return partial(_by_class_name, metric_fn, class_args or None, ("", "/mean"))
    return partial(_by_class_name, metric_fn, (), ("",))


def wrap_every_class(metric_fn: MetricFn, class_args: Sequence[str] | None = None) -> MetricFn:
    """Names the classes `/class_00`, ..., and their mean only `/mean`, as before 20.12."""
    return partial(_by_class_name, metric_fn, class_args or None, ("/mean",))


class DescribedFunction(NamedTuple):
    """A formula, and what the names of its values end in."""

    formula: Formula
    endings: Sequence[str] = ("",)
    class_endings: Sequence[str] = ()


def describe_function(function: Any, arguments: Mapping[str, Any]) -> DescribedFunction:
    """Looks through the adapters of this module."""
    adapter = function.func if isinstance(function, partial) else None
    if adapter is _by_class_name:
        inner, names, means = function.args
        classes = [f"/class_{ANY_CLASS}"] if names is None else [str(name) for name in names]
        formula = describe_function(inner, arguments).formula
        return DescribedFunction(formula, [*means, *classes], classes)
    if adapter is _by_depth:
        inner, depths = function.args
        formula = describe_function(inner, {"topk": depths, **arguments}).formula
        return DescribedFunction(formula, [f"{k:02}" for k in depths])
    if adapter is _activated:
        inner, activation = function.args
        found = describe_function(inner, arguments)
        if found.formula.code is None and found.formula.settings.get("activation") is None:
            name = activation_name(type(activation).__name__)
            settings = {**found.formula.settings, "activation": name}
            return found._replace(formula=replace(found.formula, settings=settings))
    return DescribedFunction(formula_of(function, **arguments))
