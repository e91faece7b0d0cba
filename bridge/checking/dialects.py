"""Configs for `tune` and `--hydra`, some of whose values are computed as a run starts."""

import ast
import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.checking.arguments import COMPUTED
from bridge.checking.findings import Finding, Place
from bridge.config.config import Config, KeyPath
from bridge.config.sections import as_mapping, value_at
from bridge.errors import suggest
from bridge.releases import Release, within

_INTERPOLATION = re.compile(r"\$\{([\w.]+)\}")
_SUGGESTIONS = [
    f"suggest_{kind}"
    for kind in ("categorical", "float", "int", "uniform", "loguniform", "discrete_uniform")
]


class Dialect:
    """`config` is the given one, with what is known of its computed values."""

    def __init__(self, written: Config, release: Release) -> None:
        self._texts = dict(_texts_in(written.data, ()))
        can_tune = release in within("20.9.1-21.12")
        self.suggestions = {
            path: text for path, text in self._texts.items() if can_tune and _is_suggestion(text)
        }
        self.is_hydra = release in within("20.12-21.12") and self._shows_hydra(written)
        self.is_composed = self.is_hydra and "defaults" in written.data
        self._written, self.config = written, copy.copy(written)
        self.config.data = self._computed(written.data, ())

    def findings(self) -> Iterator[Finding]:
        for path, text in self.suggestions.items():
            if fault := _fault_of_suggestion(text):
                yield Finding(self.place(path), "error", "wrong-type", *fault)
        for path, text in self._texts.items() if self.is_hydra and not self.is_composed else ():
            for key in _INTERPOLATION.findall(text):
                if self._look_up(key) is None and not re.match(r"\.|args\.|hydra\.", key):
                    cause = f"the config has no `{key}` to put here"
                    fix = "define it, or give it on the command line"
                    finding = Finding(self.place(path), "error", "unknown-name", cause, fix)
                    # Hydra resolves a value only when it is read.
                    yield finding if path[0] in ("stages", "model") else finding.softened()

    def place(self, path: KeyPath) -> Place:
        return Place.parse(self._written.locate(path))

    def _shows_hydra(self, config: Config) -> bool:
        data = config.data
        if not any(path[-1] == "_target_" for path in self._texts):
            return False
        runner = str(as_mapping(data.get("runner")).get("_target_"))
        keys = (key for text in self._texts.values() for key in _INTERPOLATION.findall(text))
        return (
            "Hydra" in runner
            or "_target_" in as_mapping(data.get("experiment"))
            or isinstance(data.get("defaults"), list)
            or any(value_at(data, tuple(key.split("."))) is not None for key in keys)
        )

    def _look_up(self, key: str) -> Any:
        """Null counts as there, and so does anything below another interpolation."""
        value: Any = self._written.data
        for part in key.split("."):
            if not isinstance(value, Mapping):
                return COMPUTED
            if part not in value:
                return None
            value = value[part]
        return COMPUTED if value is None else value

    def _computed(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._computed(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._computed(item, (*path, index)) for index, item in enumerate(value)]
        is_open = self.is_hydra and isinstance(value, str) and ("${" in value or value == "???")
        return COMPUTED if is_open or path in self.suggestions else value


def _texts_in(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts_in(item, (*path, key))


def _is_suggestion(text: str) -> bool:
    return "trial.suggest_" in text


def _fault_of_suggestion(text: str) -> tuple[str, str] | None:
    try:
        ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError):
        return f"`{text}` is no Python expression", "write it as in trial.suggest_int('n', 1, 8)"
    for method in re.findall(r"trial\.(suggest_\w*)", text):
        if method not in _SUGGESTIONS:
            return f"a trial has no `{method}`", suggest(method, _SUGGESTIONS)
    return None
