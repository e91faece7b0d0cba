"""YAML and JSON text as Catalyst read it, with errors that name the line."""

import codecs
import json
import re
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from bridge.errors import ConfigError
from bridge.notices import notify

_FORMATS = {".yml": "yaml", ".yaml": "yaml", ".json": "json"}
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_MERGE_TAG = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """Safe YAML with ordered mappings and tuples, in which `1e-3` is a number."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self.name = name
        self._checked: set[yaml.Node] = set()

    def construct_ordered(self, node: yaml.MappingNode) -> OrderedDict[Any, Any]:
        return OrderedDict(self.construct_mapping(node, deep=True))

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self._checked:  # flattening adds keys that are meant to be overridden
            self._checked.add(node)
            self._warn_of_repeated_keys(node)
        super().flatten_mapping(node)

    def _warn_of_repeated_keys(self, node: yaml.MappingNode) -> None:
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_TAG:
                if (key.tag, key.value) in seen:
                    where = f"{self.name}:{key.start_mark.line + 1}"
                    notify(f"{where}: `{key.value}` is given twice; the last one counts")
                seen.add((key.tag, key.value))

    def construct_tuple(self, node: yaml.SequenceNode) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))

    def refuse_tag(self, node: yaml.Node) -> None:
        raise ConfigError(
            f"the tag `{node.tag.replace('tag:yaml.org,2002:', '!!')}` is not read",
            where=f"{self.name}:{node.start_mark.line + 1}",
            fix="write a plain value; of Python's tags only !!python/tuple is allowed",
        )

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        where = f"{self.name}:{node.start_mark.line + 1}"
        try:
            value = super().construct_object(node, deep=True)
        except ConfigError:
            raise
        except (ValueError, LookupError, AttributeError, OverflowError, TypeError) as error:
            raise ConfigError(f"not a valid value: {error}", where=where) from None
        if isinstance(value, str) and _UNDECODABLE in value:
            raise ConfigError("this text is not UTF-8", where=where, fix="save the file as UTF-8")
        return value


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_ordered)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_tuple)
_Loader.add_constructor(None, _Loader.refuse_tag)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


def parse_yaml(text: str, name: str) -> tuple[Any, yaml.Node | None]:
    """The data, and the syntax tree that knows its lines."""
    try:
        loader = _Loader(text, name)
        node = loader.get_single_node()
        return (None if node is None else loader.construct_document(node)), node
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, name) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"YAML does not allow the character U+{error.character:04X}"
        raise ConfigError(problem, where=f"{name}:{line}", fix="delete it") from None
    except RecursionError:
        raise ConfigError("this is nested too deeply", where=name) from None


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> ConfigError:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    fix = None
    if "\t" in line:
        fix = "replace the tab with spaces"
    elif "\N{NO-BREAK SPACE}" in "".join(text.split("\n")[max(number - 1, 0) : number + 1]):
        fix = "replace the no-break space, on this line or the one above, with a plain one"
    elif "{{" in line or "{%" in line:
        fix = "this looks like a template; render it first"
    cause = " ".join(filter(None, [error.context, error.problem]))
    return ConfigError(f"not valid YAML: {cause}", where=f"{name}:{number + 1}", fix=fix)


def parse_json(text: str, name: str) -> tuple[Any, yaml.Node | None]:
    try:
        data = json.loads(text, object_pairs_hook=OrderedDict) if text.strip() else None
    except json.JSONDecodeError as error:
        raise ConfigError(f"not valid JSON: {error.msg}", where=f"{name}:{error.lineno}") from None
    except RecursionError:
        raise ConfigError("this is nested too deeply", where=name) from None
    if _UNDECODABLE in text:
        line = text.count("\n", 0, text.index(_UNDECODABLE)) + 1
        raise ConfigError("this text is not UTF-8", where=f"{name}:{line}", fix="save it as UTF-8")
    try:  # nearly all JSON is YAML, whose parser gives the lines
        return data, yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return data, None


def decode(content: bytes) -> str:
    """Bytes that are not UTF-8 do no harm in a comment, so they are only marked here."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def format_of(path: Path, suffix: str | None = None) -> str:
    """`"yaml"` or `"json"`, by the file's suffix or the one given."""
    known = _FORMATS.get(f".{(suffix or path.suffix).lower().lstrip('.')}")
    if known is None:
        raise ConfigError("not a config", where=path, fix="name it .yml, .yaml or .json")
    return known


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}", where=path) from None


def read_file(path: Path) -> tuple[Any, yaml.Node | None]:
    text = read_text(path)
    return (parse_json if format_of(path) == "json" else parse_yaml)(text, str(path))
