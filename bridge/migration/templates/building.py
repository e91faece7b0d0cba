"""Builds what LightningCLI cannot, or must not build as early as it does."""

import functools
import pkgutil
from typing import Any


def build(node: Any, /, *first: Any, **more: Any) -> Any:
    """Call each `class_path` with its `args` and `init_args`, innermost first.

    With `partial: true` the function is handed on with its arguments instead. `first` and `more`
    go to the outermost call.
    """
    if isinstance(node, list):
        return [build(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "class_path" not in node:
        return {key: build(item) for key, item in node.items()}
    if unknown := node.keys() - {"class_path", "args", "init_args", "partial"}:
        raise ValueError(f"{node['class_path']}: move {unknown} under `init_args`")
    factory = pkgutil.resolve_name(node["class_path"])
    args, keywords = build(node.get("args", [])), build(node.get("init_args", {}))
    if node.get("partial") and not (first or args or keywords or more):
        return factory
    call = functools.partial(factory, *first, *args, **keywords, **more)
    return call if node.get("partial") else call()


@functools.cache
def _earlier() -> dict[str, Any]:
    return {}


def outlasting(name: str, part: Any) -> Any:
    """The part of this name that an earlier stage has made, which remembers that stage."""
    return _earlier().setdefault(name, part)
