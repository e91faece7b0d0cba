"""The config helpers that users' scripts call."""

import json
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from bridge.base.files import replacing
from bridge.config.reading import decode, format_of, parse_json, parse_yaml, read_text


class _PlainLoader(yaml.SafeLoader):
    """Loads text that `parse_yaml` has already checked."""

    def construct_tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node))


_PlainLoader.add_constructor("tag:yaml.org,2002:python/tuple", _PlainLoader.construct_tuple)


def load_ordered_yaml(
    stream: Any, Loader: Any = None, object_pairs_hook: Callable[..., Any] = OrderedDict
) -> Any:
    """Read YAML as `fit` does. `Loader` is accepted, but Python tags are never run."""
    content = stream.read() if hasattr(stream, "read") else stream
    text = decode(content) if isinstance(content, bytes) else content
    data, _ = parse_yaml(text, getattr(stream, "name", "<yaml>"))
    return data if object_pairs_hook is OrderedDict else _with_mappings(data, object_pairs_hook)


def load_config(
    path: str | os.PathLike[str],
    ordered: bool = False,
    data_format: str | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a YAML or JSON file. As in Catalyst, `1e-3` in YAML is a number only if `ordered`."""
    file = Path(path)
    text = read_text(file) if encoding == "utf-8" else file.read_text(encoding)
    is_json = format_of(file, data_format) == "json"
    data, _ = (parse_json if is_json else parse_yaml)(text, str(file))
    if not ordered and data is not None:
        documents = [json.loads(text)] if is_json else yaml.load_all(text, _PlainLoader)
        data = next(document for document in documents if document is not None)
    return {} if data is None else data


def save_config(
    config: Any,
    path: str | os.PathLike[str],
    data_format: str | None = None,
    encoding: str = "utf-8",
    ensure_ascii: bool = False,
    indent: int = 2,
) -> None:
    """Write a YAML or JSON file that `load_config` reads back."""
    if format_of(Path(path), data_format) == "json":
        text = json.dumps(config, indent=indent, ensure_ascii=ensure_ascii)
    else:
        text = yaml.dump(_with_mappings(config, dict), sort_keys=False, allow_unicode=True)
    with replacing(path) as stream:
        stream.write(text.encode(encoding))


def _with_mappings(value: Any, make: Callable[..., Any]) -> Any:
    if isinstance(value, Mapping):
        return make([(key, _with_mappings(item, make)) for key, item in value.items()])
    return (
        [_with_mappings(item, make) for item in value] if isinstance(value, list | tuple) else value
    )
