"""A config file as data, with the line of each value."""

from pathlib import Path
from typing import Any

from bridge.config import limits
from bridge.config.json_reading import parse_json
from bridge.config.lines import Lines
from bridge.config.text import decode, read_text
from bridge.config.yaml_reading import parse_yaml
from bridge.errors import ConfigSuffixError

__all__ = ["decode", "format_of", "parse_json", "parse_yaml", "read_file", "read_text"]

_FORMATS = {".yml": "yaml", ".yaml": "yaml", ".json": "json"}


def format_of(path: Path, suffix: str | None = None) -> str:
    """Return `"yaml"` or `"json"`, by the file's suffix or the one given."""
    known = _FORMATS.get(f".{(suffix or path.suffix).lower().lstrip('.')}")
    if known is None:
        raise ConfigSuffixError("not a config", where=path, fix="name it .yml, .yaml or .json")
    return known


def read_file(path: Path) -> tuple[Any, Lines]:
    text = read_text(path, limits.FILE_BYTES)
    return (parse_json if format_of(path) == "json" else parse_yaml)(text, str(path))
