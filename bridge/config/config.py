"""A config before anything is built: merged data, and where each value was written."""

import functools
import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.config.lines import Lines, descend
from bridge.config.merging import merge_dicts
from bridge.config.overrides import Override, parse_override
from bridge.config.reading import read_file
from bridge.errors import ConfigError, raise_together
from bridge.notices import notify

KeyPath = tuple[Any, ...]


class Config:
    """Config files merged left to right, then overrides. Building never changes `data`."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.paths = [Path(path) for path in paths]
        self.overrides: list[Override] = []
        self._lines: list[tuple[Path, Lines]] = []
        contents = self._read_files()
        self.data: OrderedDict[Any, Any] = functools.reduce(merge_dicts, contents, OrderedDict())
        if not self.data:
            fix = "write the config in it, or name another file"
            raise ConfigError("the config is empty", where=f"{self.paths[0]}:1", fix=fix)
        for path in (path for path, data in zip(self.paths, contents, strict=True) if not data):
            notify(f"{path}:1: this file is empty, and changes nothing")

    def _read_files(self) -> list[Any]:
        contents, mistakes = [], []
        for path in self.paths:
            try:
                data, lines = read_file(path)
            except ConfigError as error:
                mistakes.append(error)
                continue
            if not isinstance(data, Mapping | None):
                problem, fix = "a config is a mapping", "write `key: value` lines"
                mistakes.append(ConfigError(problem, where=f"{path}:1", fix=fix))
            contents.append(data)
            self._lines.append((path, lines))
        raise_together(mistakes)
        return contents

    def note_overrides(self, texts: Sequence[str]) -> None:
        """Record overrides, so that errors in their values point to the command line."""
        self.overrides += map(parse_override, texts)

    def note_flags(self, flags: Mapping[str, Any]) -> None:
        for name, value in flags.items():
            self.overrides.append(Override(f"--{name.replace('_', '-')}", (name,), value))

    def locate(self, path: KeyPath) -> str:
        """Return `file:line` of the last place that wrote a path, or else of its nearest parent."""
        for override in reversed(self.overrides):
            written = override.path if override.is_path else ("args", *override.path)
            if path[: len(written)] == written:
                return override.text
        found = [(*descend(lines, path), file) for file, lines in reversed(self._lines)]
        _, line, file = max(found, key=lambda place: place[0])
        return f"{file}:{line}"

    def locate_component(self, name: str | None, argument: str | None) -> str | None:
        """Return where a component is given an argument, or else where it is named."""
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
        """Yield every mapping in the config with its path, in file order."""
        return mappings_in(self.data, ())

    def error(self, path: KeyPath, problem: str, fix: str | None = None) -> ConfigError:
        return ConfigError(problem, where=self.locate(path), fix=fix)


def mappings_in(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Mapping[Any, Any]]]:
    if isinstance(value, Mapping):
        yield path, value
        for key, item in value.items():
            yield from mappings_in(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from mappings_in(item, (*path, index))
