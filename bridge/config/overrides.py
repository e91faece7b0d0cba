"""Typed overrides, `--a/b=VALUE:TYPE`. Catalyst evaluated them; here they are parsed."""

import ast
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

from bridge.config import limits
from bridge.errors import ConfigError, suggest

_TYPES = {kind.__name__: kind for kind in (int, float, bool, list, tuple, dict, set, complex, str)}


@dataclass(frozen=True)
class Override:
    text: str
    path: tuple[str, ...]
    value: Any

    @property
    def is_path(self) -> bool:
        """Whether it has a slash. Without one, an override names an entry of `args`."""
        return len(self.path) > 1


def set_path(config: dict[Any, Any], override: Override) -> None:
    """Set a value in place, creating the levels on the way."""
    level = config
    for key in override.path[:-1]:
        if level.get(key) is None:
            level[key] = OrderedDict()
        level = level[key]
        if not isinstance(level, dict):
            fix = f"set `{key}` as a whole"
            raise ConfigError(f"`{key}` is not a mapping", where=override.text, fix=fix)
    level[override.path[-1]] = override.value


def parse_override(text: str) -> Override:
    name, _, typed_value = text.partition("=")
    value, has_type, type_name = typed_value.rpartition(":")
    path = tuple(name.lstrip("-").strip("/").split("/"))
    if not has_type or not all(path):
        raise ConfigError(
            "not a known flag, nor an override",
            where=text,
            fix="write --name=VALUE:TYPE or --path/to/key=VALUE:TYPE, such as --a/lr=0.1:float",
        )
    if len(path) > limits.DEPTH:
        raise limits.too_deep(text)
    if type_name not in _TYPES:
        raise ConfigError(f"unknown type `{type_name}`", where=text, fix=suggest(type_name, _TYPES))
    if type_name == "str":
        return Override(text, path, None if len(path) > 1 and value.lower() == "none" else value)
    try:
        return Override(text, path, _construct(_TYPES[type_name], value))
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ConfigError(
            f"`{value}` is not a Python literal that makes a {type_name}",
            where=text,
            fix="write it as in 3, 1e-3, True, [1,2] or {'a':1}; nothing is evaluated",
        ) from None


def _construct(kind: type, arguments: str) -> Any:
    """Evaluate `kind(arguments)`, if the arguments are literals."""
    if kind is float and arguments.lstrip("+-") in ("inf", "nan"):
        return float(arguments)
    call = ast.parse(f"kind({arguments})", mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError(arguments)
    keywords: dict[Any, Any] = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
    return kind(*map(ast.literal_eval, call.args), **keywords)
