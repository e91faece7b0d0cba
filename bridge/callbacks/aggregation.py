"""Several losses or metrics as one."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from bridge.base.lookup import pick
from bridge.descriptions.batches import Aggregation
from bridge.errors import UsageError, UsageNotImplementedError, suggest
from bridge.notices import notify

MODES = ("sum", "mean", "weighted_sum", "weighted_mean")


def normalise_selection(selection: Any, mode: str) -> list[str] | dict[str, float] | None:
    """Names, names with their final weights, or None for everything."""
    if mode not in MODES:
        raise UsageNotImplementedError(
            f"`{mode}` is not a way to aggregate", fix=suggest(mode, MODES)
        )
    if mode.startswith("weighted") != isinstance(selection, Mapping):
        wanted = "a dict of weights" if mode.startswith("weighted") else "a list of names"
        raise UsageError(f"mode `{mode}` takes {wanted}, not {selection!r}")
    if isinstance(selection, Mapping):
        total = sum(selection.values()) if mode == "weighted_mean" else 1
        return {name: weight / total for name, weight in selection.items()}
    return [selection] if isinstance(selection, str) else selection and list(selection)


def weighted_if_given(mode: str, selection: Any) -> str:
    """The mode that applies the weights of a dict, which Catalyst's `sum` and `mean` ignored."""
    if not isinstance(selection, Mapping) or mode not in ("sum", "mean"):
        return mode
    notify(f"`{mode}` of a dict of weights is their `weighted_{mode}`; Catalyst ignored them")
    return f"weighted_{mode}"


def describe(name: str, selection: Any, mode: Any, **fields: Any) -> Aggregation:
    """Of a selection that is normalised, or of a `mode` that is the user's function."""
    if callable(mode):
        return Aggregation(name=name, terms=None, function=mode, **fields)
    terms = None
    if isinstance(selection, Mapping):
        terms = tuple(selection.items())
    elif selection is not None:
        terms = tuple((term, 1.0) for term in selection)
    return Aggregation(name=name, terms=terms, averages=mode == "mean", **fields)


def select(values: Mapping[str, Any], selection: Iterable[str] | None) -> list[Any]:
    if selection is None:
        return [value for name, value in values.items() if _is_term(str(name), values)]
    if isinstance(selection, Mapping):
        return [pick(values, name, "metric") * weight for name, weight in selection.items()]
    return [pick(values, name, "metric") for name in selection]


def _is_term(name: str, values: Mapping[str, Any]) -> bool:
    """False for timings, and for a loader's `loss/mean` and `loss/std` beside its `loss`."""
    metric, _, statistic = name.rpartition("/")
    return not (name.startswith("_timer") or (statistic in ("mean", "std") and metric in values))


def combine(terms: list[torch.Tensor], mode: str) -> torch.Tensor:
    stacked = torch.stack(terms)
    return stacked.mean() if mode == "mean" else stacked.sum()
