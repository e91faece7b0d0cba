"""A merge of dicts that `torch.fx` can trace through."""

from collections.abc import Mapping
from typing import Any

from torch import fx

from bridge.errors import UsageError


def merge_dict(*dicts: Mapping[Any, Any]) -> dict[Any, Any]:
    """A new dict with the items of all. Later ones win, and nested dicts are not merged."""
    if any(isinstance(it, fx.Proxy) for it in dicts):
        return _merge_in_graph(*dicts)
    for position, it in enumerate(dicts, 1):
        if not isinstance(it, Mapping):
            raise UsageError(f"argument {position} must be a dict, not {type(it).__name__}")
    return {key: value for it in dicts for key, value in it.items()}


@fx.wrap
def _merge_in_graph(*dicts: Mapping[Any, Any]) -> dict[Any, Any]:
    """One node of a traced graph, since a proxy's keys are not known until the graph runs."""
    return merge_dict(*dicts)
