"""Trainer arguments as LightningCLI spells them: objects by `class_path` and `init_args`."""

from collections.abc import Mapping
from typing import Any

from bridge.config.calling import ComponentError, call
from bridge.config.targets import locate

# Where a class that is named without its module is looked for.
_HOMES = {"logger": "loggers", "callbacks": "callbacks", "plugins": "plugins"}


def add_option(options: dict[str, Any], name: str, value: Any) -> None:
    """Set `logger`, `logger.save_dir` or `logger.init_args.save_dir`, or append by `callbacks+`."""
    key, *path = name.split(".")
    if key.endswith("+"):
        earlier = _as_list(options.get(key[:-1]))
        options[key[:-1]] = [*earlier, *_as_list(value)]
    elif not path:
        options[key] = value
    else:
        owner: Any
        owner, slot = (options[key], -1) if isinstance(options.get(key), list) else (options, key)
        described = owner[slot] if slot == -1 else options.get(key)
        entry: dict[str, Any]
        entry = dict(described) if isinstance(described, Mapping) else {"class_path": described}
        if path == ["class_path"]:
            entry["class_path"] = value
        elif path == ["init_args"]:
            entry["init_args"] = value
        else:
            entry["init_args"] = {**entry.get("init_args", {}), path[-1]: value}
        owner[slot] = entry


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def build_option(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [build_option(name, item) for item in value]
    if isinstance(value, str) and name in _HOMES:
        value = {"class_path": value}
    if not (isinstance(value, Mapping) and "class_path" in value):
        return value
    path = value["class_path"]
    if not isinstance(path, str) or value.keys() - {"class_path", "init_args", "dict_kwargs"}:
        raise ComponentError(f"the Trainer's `{name}` takes a `class_path` and its `init_args`")
    home = _HOMES.get(name, "strategies" if name == "strategy" else "profilers")
    given = {**(value.get("init_args") or {}), **(value.get("dict_kwargs") or {})}
    arguments = {key: build_option("", item) for key, item in given.items()}
    return call(
        locate(path if "." in path else f"lightning.pytorch.{home}.{path}"), path, (), arguments
    )
