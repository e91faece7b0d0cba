"""Nested dicts."""

from collections import OrderedDict
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from bridge.errors import UsageError


def flatten_dict(
    dictionary: Mapping[Any, Any], parent_key: Any = "", separator: str = "/"
) -> OrderedDict[Any, Any]:
    """Flatten nested dicts: `{"a": {"b": 1}}` becomes `{"a/b": 1}`."""
    flat: OrderedDict[Any, Any] = OrderedDict()
    for key, value in dictionary.items():
        path = key if parent_key in ("", None) else f"{parent_key}{separator}{key}"
        is_branch = isinstance(value, MutableMapping)
        flat.update(flatten_dict(value, path, separator) if is_branch else {path: value})
    return flat


def get_by_keys(dict_: Any, *keys: Any, default: Any = None) -> Any:
    """Return `dict_[keys[0]][keys[1]]...`, or `default` where a key is missing."""
    value = dict_
    for key in keys:
        if not isinstance(value, dict):
            raise UsageError(f"cannot look up {key!r} in {value!r}, which is not a dict")
        if key not in value:
            return default
        value = value[key]
    return value


def split_dict_to_subdicts(
    dct: Mapping[str, Any], prefixes: Sequence[str], extra_key: str
) -> dict[str, dict[str, Any]]:
    """Group keys by prefix, removing `prefix_` from them. The others come first, as `extra_key`."""
    rest = {key: value for key, value in dct.items() if not key.startswith(tuple(prefixes))}
    groups = {extra_key: rest} if rest else {}
    for prefix in prefixes:
        members = (key for key in dct if key.startswith(prefix))
        groups[prefix] = {key.replace(f"{prefix}_", ""): dct[key] for key in members}
    return groups
