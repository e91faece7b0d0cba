"""A config before anything is built: merged data, and where each value was written."""

import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from bridge.config.merging import merge_dicts
from bridge.config.overrides import Override
from bridge.config.reading import read_file
from bridge.errors import ConfigError

KeyPath = tuple[Any, ...]


class Config:
    """Files merged left to right, then overrides. Building never changes `data`."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.paths = [Path(path) for path in paths]
        self.data: OrderedDict[Any, Any] = OrderedDict()
        self._trees: list[tuple[Path, yaml.Node | None]] = []
        self.overrides: list[Override] = []
        for path in self.paths:
            data, tree = read_file(path)
            if not isinstance(data, Mapping | None):
                raise ConfigError("a config is a mapping, of `key: value` lines", where=f"{path}:1")
            self.data = merge_dicts(self.data, data)
            self._trees.append((path, tree))
        if not self.data:
            raise ConfigError("the config is empty", where=self.paths[0])

    def locate(self, path: KeyPath) -> str:
        """`file:line` of the last place that wrote a path, or else of its nearest parent."""
        for override in reversed(self.overrides):
            if path[: len(override.path)] == override.path:
                return override.text
        found = [(*_descend(tree, path), file) for file, tree in reversed(self._trees)]
        _, line, file = max(found, key=lambda place: place[0])
        return f"{file}:{line}"

    def locate_component(self, name: str | None, argument: str | None) -> str | None:
        """Where a component is named or given an argument. Stages may do the two apart."""
        named, given = [], []
        for path, mapping in self.mappings():
            keys = [
                key for key, value in mapping.items() if isinstance(value, str) and value == name
            ]
            named += [(*path, key) for key in keys]
            given += [(*path, argument)] if argument in mapping else []
        sections = {path[-2:-1] for path in named}
        matching = [path for path in given if not named or path[-2:-1] in sections]
        return next(map(self.locate, [*matching, *named]), None)

    def mappings(self) -> Iterator[tuple[KeyPath, Mapping[Any, Any]]]:
        """Every mapping in the config with its path, in file order."""
        return mappings_in(self.data, ())

    def error(self, path: KeyPath, problem: str, fix: str | None = None) -> ConfigError:
        return ConfigError(problem, where=self.locate(path), fix=fix)


def _descend(node: yaml.Node | None, path: KeyPath) -> tuple[int, int]:
    """How much of a path a file has, and the line of that part."""
    depth, line = 0, 0
    for key in path:
        if isinstance(node, yaml.MappingNode):
            pairs = [pair for pair in node.value if pair[0].value == str(key)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            pairs = [(item, item) for item in node.value[key : key + 1]]
        else:
            break
        if not pairs:
            break
        marker, node = pairs[-1]
        depth, line = depth + 1, marker.start_mark.line
    return depth, line + 1


def mappings_in(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Mapping[Any, Any]]]:
    if isinstance(value, Mapping):
        yield path, value
        for key, item in value.items():
            yield from mappings_in(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from mappings_in(item, (*path, index))
