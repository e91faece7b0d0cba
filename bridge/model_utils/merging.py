"""A merge of dicts that `torch.fx` can trace through."""

from collections.abc import Mapping
from typing import Any

from torch import fx

from bridge.errors import UsageError


def merge_dict(*dicts: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return a new dict with the items of all. Later ones win, and nested dicts are not merged."""
    if any(isinstance(mapping, fx.Proxy) for mapping in dicts):
        return _merge_in_graph(*dicts)
    for position, argument in enumerate(dicts, 1):
        if not isinstance(argument, Mapping):
            raise UsageError(f"argument {position} must be a dict, not {type(argument).__name__}")
    return {key: value for mapping in dicts for key, value in mapping.items()}


@fx.wrap
def _merge_in_graph(*dicts: Mapping[Any, Any]) -> dict[Any, Any]:
    """Merge as one node of a traced graph, since a proxy's keys are unknown until it runs."""
    return merge_dict(*dicts)
