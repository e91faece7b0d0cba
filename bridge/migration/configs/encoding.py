"""Writes real objects as the `class_path` entries that make them again."""

import functools
import inspect
import os
from collections.abc import Mapping
from typing import Any

from torch import nn

from bridge.base.introspection import is_ours
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Call
from bridge.migration.observing.calls import Calls, Made
from bridge.migration.observing.definitions import place_of
from bridge.migration.paths import import_path
from bridge.releases import Release

_NAME_IT = "Define it at the top level of a module, name it in the config, and migrate again."


class Encoder:
    def __init__(self, calls: Calls, release: Release) -> None:
        self.calls, self._release = calls, release
        self.paths: set[str] = set()
        self.used: list[Made] = []
        """The calls that are written, in the order in which the new project makes them."""

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Call):
            entry = self._entry(value.path, value.args, value.kwargs, value.is_partial)
            return entry | ({"dict_kwargs": self(value.passed_on)} if value.passed_on else {})
        if made := self.calls.origin(value):
            return self.call(made)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if type(value) is nn.ModuleDict:
            return self._entry("torch.nn.ModuleDict", (), {"modules": dict(value)})
        if isinstance(value, functools.partial):
            if self.calls.origin(value.func) and not (value.args or value.keywords):
                return self(value.func)
            return self._entry(self.path(value.func), value.args, value.keywords, is_partial=True)
        if (text := self._text_of(value)) is not None:
            return self._entry("builtins.eval", (text, {}), {})
        if inspect.isroutine(value) or inspect.isclass(value):
            return self._entry(self.path(value), (), {}, is_partial=True)
        kind = type(value)
        raise NotPlainError(
            f"a `{kind.__name__}` that no config has made", place_of(kind), _NAME_IT
        )

    def call(self, made: Made, without: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """`without` are the arguments that the new project's code passes."""
        if (
            made in self.used
            and isinstance(made.result, nn.Module)
            and any(made.result.parameters())
        ):
            raise NotPlainError(f"a `{type(made.result).__name__}` that two parts share")
        kwargs = {name: item for name, item in made.kwargs.items() if name not in (without or ())}
        entry = self._entry(self.path(made.factory), made.args, kwargs)
        self.used.append(made)
        return entry

    def path(self, factory: Any) -> str:
        path, name = import_path(factory, self._release), getattr(factory, "__qualname__", "<")
        if path is None and is_ours(factory) and name.isidentifier():
            path = f"{factory.__module__}.{name}"
        if path is None:
            raise NotPlainError(
                f"`{name}`, which cannot be imported by a name", place_of(factory), _NAME_IT
            )
        self.paths.add(path)
        return path

    def _entry(
        self, path: str, args: Any, kwargs: Mapping[str, Any], is_partial: bool = False
    ) -> dict[str, Any]:
        parts = {"args": self(list(args)), "init_args": self(dict(kwargs)), "partial": is_partial}
        return {"class_path": path, **{key: part for key, part in parts.items() if part}}

    def _text_of(self, function: Any) -> str | None:
        """A control flow's filter, which the config has as the text of a lambda."""
        owners = (made for made in self.calls.log if isinstance(made.kwargs.get("filter_fn"), str))
        texts = (
            made.kwargs["filter_fn"]
            for made in owners
            if vars(made.result).get("_own_filter") is function
        )
        return next(texts, None)
