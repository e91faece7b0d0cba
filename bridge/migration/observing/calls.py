"""Remembers the call that made each object, so that the new project can make it again."""

import contextlib
import functools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from bridge.metrics.base import IMetric
from bridge.settings import run_settings

_MARK = "_made_by"


@dataclass(eq=False)
class Made:
    factory: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any = None
    draws: bool = False
    """It used a global generator, or seeded one."""
    is_nested: bool = False
    """It was made by the code of another call."""

    def __deepcopy__(self, _: object) -> "Made":
        return self


class Calls:
    def __init__(self) -> None:
        self.log: list[Made] = []
        self._by_result: dict[int, Made] = {}
        self._depth = 0

    def origin(self, value: Any) -> Made | None:
        return self._by_result.get(id(value)) or getattr(value, "__dict__", {}).get(_MARK)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Of the calls that a config names, and of those that callbacks make for their metrics."""

        def new(kind: type, *args: Any, **kwargs: Any) -> Any:
            metric: Any = object.__new__(kind)
            self._by_result[id(metric)] = Made(kind, args, kwargs, metric)
            return metric

        IMetric.__new__ = staticmethod(new)  # type: ignore[assignment]
        try:
            with run_settings.using(make_call=self.make):
                yield
        finally:
            # Python cannot go back to `object.__new__` for a class whose constructor has arguments.
            IMetric.__new__ = staticmethod(_new)  # type: ignore[assignment]

    def make(self, factory: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        made = Made(factory, self._copied(list(args)), self._copied(dict(kwargs)))
        made.is_nested, before = self._depth > 0, random_state()
        self._depth += 1
        try:
            made.result = result = factory(*args, **kwargs)
        finally:
            self._depth -= 1
        made.draws = random_state() != before
        self.log.append(made)
        if not isinstance(result, str | int | float | None):
            self._by_result[id(result)] = made
        if isinstance(result, Dataset | Sampler) and hasattr(result, "__dict__"):
            vars(result)[_MARK] = made  # Catalyst copies these on their way to a loader
        return result

    def _copied(self, value: Any) -> Any:
        """A factory may change the lists and dicts that it is given."""
        if id(value) in self._by_result:
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self._copied, value))
        if isinstance(value, dict):
            return {key: self._copied(item) for key, item in value.items()}
        return value


def _new(kind: type, *_: Any, **__: Any) -> Any:
    return object.__new__(kind)


def random_state() -> int:
    numpy_state: Any = np.random.get_state()
    states = torch.get_rng_state().numpy().tobytes(), numpy_state[1].tobytes(), numpy_state[2]
    return hash((random.getstate(), *states))


def unbound(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """A function and the arguments that are bound to it."""
    if isinstance(function, functools.partial):
        return function.func, function.args, dict(function.keywords)
    return function, (), {}
