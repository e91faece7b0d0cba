"""Helpers whose arguments had other names in 19.x."""

from collections.abc import Mapping
from typing import Any

from bridge.utils import dicts, misc


def flatten_dict(d: Mapping[Any, Any], parent_key: str = "", sep: str = "/") -> dict[Any, Any]:
    return dicts.flatten_dict(d, parent_key, sep)


def get_short_hash(o: Any) -> str:
    return misc.get_short_hash(o)
