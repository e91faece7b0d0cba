"""Adapters from a metric function to one whose values are named. What they return pickles."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

from bridge.notices import notify
from bridge.utils.activations import get_activation_fn
from bridge.utils.unread import unread_number

MetricFn = Callable[..., Any]


def _activated(
    metric_fn: MetricFn, activate: MetricFn, outputs: Any, targets: Any, *args: Any, **kwargs: Any
) -> Any:
    return metric_fn(activate(outputs), targets, *args, **kwargs)


def wrap_metric_fn_with_activation(metric_fn: MetricFn, activation: str | None = None) -> MetricFn:
    return partial(_activated, metric_fn, get_activation_fn(activation))


def _by_depth(metric_fn: MetricFn, depths: Sequence[int], /, *args: Any, **kwargs: Any) -> Any:
    values = metric_fn(*args, **{"topk": depths, **kwargs})
    return {
        f"{name}{k:02}": value
        for k, at_k in zip(depths, values, strict=False)
        for name, value in (at_k if isinstance(at_k, Mapping) else {"": at_k}).items()
    }


def wrap_topk_metric2dict(metric_fn: MetricFn, topk_args: Sequence[int]) -> MetricFn:
    """Names the values `01`, `03` and so on."""
    return partial(_by_depth, metric_fn, topk_args)


def _by_class(
    read: Callable[[Any], Any],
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
    each = {name: read(score) for name, score in zip(names, scores, strict=False)}
    return each | dict.fromkeys(means, read(scores.mean()))


def _naming_classes(*arguments: Any) -> MetricFn:
    named = partial(_by_class, methodcaller("item"), *arguments)
    vars(named)["leaving_unread"] = partial(_by_class, unread_number, *arguments)
    return named


def wrap_class_metric2dict(
    metric_fn: MetricFn, per_class: bool = False, class_args: Sequence[str] | None = None
) -> MetricFn:
    """Names the mean `""`; with `per_class` also `/mean`, and the classes `/class_00`, ..."""
    if per_class:
        return _naming_classes(metric_fn, class_args or None, ("", "/mean"))
    if class_args is not None:
        notify("`class_args` has no effect, as in Catalyst, unless `per_class` is true")
    return _naming_classes(metric_fn, (), ("",))


def wrap_every_class(metric_fn: MetricFn, class_args: Sequence[str] | None = None) -> MetricFn:
    """Names the classes `/class_00`, ..., and their mean only `/mean`, as before 20.12."""
    return _naming_classes(metric_fn, class_args or None, ("/mean",))
