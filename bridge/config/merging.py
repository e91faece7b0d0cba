"""Catalyst's one rule for combining configs."""

import copy
from collections.abc import Mapping
from typing import Any


def merge_dicts(*dicts: Any) -> Any:
    """Merge left to right: mappings key by key, anything else by replacement. `None` is skipped.

    The first is copied deeply and later values are taken as they are, which decides what a YAML
    alias still shares afterwards.
    """
    first, *later = dicts
    merged: Any = copy.deepcopy({} if first is None else first)
    for key, value in (item for mapping in later for item in (mapping or {}).items()):
        both_mappings = isinstance(merged.get(key), dict) and isinstance(value, Mapping)
        merged[key] = merge_dicts(merged[key], value) if both_mappings else value
    return merged
