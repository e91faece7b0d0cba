"""A config's components in LightningCLI's spelling, `class_path` and `init_args`, and back."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from bridge.errors import ConfigError

TARGET = "_target_"
_BESIDE = ("_var_", "_mode_")
"""Keys that are no arguments, and so stand beside `class_path`."""

Rename = Callable[[str], str]


def to_class_paths(node: Any, name_key: str, path_of: Rename) -> Any:
    """Rewrite each mapping that names a component by `name_key` as a `class_path`."""
    if isinstance(node, list | tuple):
        return [to_class_paths(item, name_key, path_of) for item in node]
    if not isinstance(node, Mapping):
        return node
    is_component = isinstance(node.get(name_key), str)
    converted = {
        key: to_class_paths(item, name_key, path_of)
        if _may_hold_components(key, name_key, is_component)
        else item
        for key, item in node.items()
    }
    if not is_component:
        return converted
    path = path_of(converted.pop(name_key))
    beside = {key: converted.pop(key) for key in _BESIDE if key in converted}
    return {"class_path": path, **beside, **({"init_args": converted} if converted else {})}


def from_class_paths(node: Any, name_key: str, name_of: Rename = str) -> Any:
    if isinstance(node, list):
        return [from_class_paths(item, name_key, name_of) for item in node]
    if not isinstance(node, Mapping):
        return node
    if is_component := "class_path" in node:
        if unknown := node.keys() - {"class_path", "init_args", *_BESIDE}:
            problem = f"`{min(map(str, unknown))}` of {node['class_path']} would not be read"
            raise ConfigError(problem, fix="move it under `init_args`")
        beside = {key: node[key] for key in _BESIDE if key in node}
        node = {name_key: name_of(node["class_path"]), **beside, **(node.get("init_args") or {})}
    return OrderedDict(
        (key, from_class_paths(item, name_key, name_of))
        if _may_hold_components(key, name_key, is_component)
        else (key, item)
        for key, item in node.items()
    )


def _may_hold_components(key: Any, name_key: str, is_argument: bool) -> bool:
    """Whether a value may hold components.

    Before `_target_`, only `_wrapper` among arguments did.
    """
    return name_key == TARGET or not is_argument or key == "_wrapper"
