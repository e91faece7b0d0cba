"""Taking values out of a batch by a key, a list of keys, or a dict that renames them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bridge.errors import UnsupportedError

Selector = Callable[[Any, Any], Any]


def get_key_str(dictionary: Any, key: str) -> Any:
    return dictionary[key]


def get_key_list(dictionary: Any, key: Iterable[str]) -> dict[str, Any]:
    return {name: dictionary[name] for name in key}


def get_key_dict(dictionary: Any, key: Mapping[str, str]) -> dict[str, Any]:
    return {renamed: dictionary[name] for name, renamed in key.items()}


def get_key_none(dictionary: Any, key: Any) -> dict[str, Any]:
    return {}


def get_key_all(dictionary: Any, key: Any) -> Any:
    return dictionary


def get_dictkey_auto_fn(key: Any) -> Selector:
    """Return the selector for a kind of key. `"__all__"` takes everything, and None nothing."""
    match key:
        case None:
            return get_key_none
        case str():
            return get_key_all if key == "__all__" else get_key_str
        case list() | tuple():
            return get_key_list
        case dict():
            return get_key_dict
    raise UnsupportedError(f"a key must be text, a list, a dict or None, not {key!r}")
