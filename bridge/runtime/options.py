"""`--compile` and the `--trainer.*` arguments, on their way to every stage of a command."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

FIRST_FOLDER = os.getcwd()
"""Where the command began, and so where other ranks repeat it."""

FIRST_ENVIRONMENT, FIRST_MOMENT = dict(os.environ), time.monotonic()

# Not a context variable: a script may train in a thread of its own.
_make_options: Callable[[], Mapping[str, Any]] = dict
_compiles = False


@contextmanager
def trainer_options(make: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
    """`make` is called for each Trainer, since callbacks with a state cannot serve two."""
    global _make_options
    outer = _make_options
    _make_options = lambda: {**outer(), **make()}  # noqa: E731
    try:
        yield
    finally:
        _make_options = outer


def current_trainer_options() -> dict[str, Any]:
    return dict(_make_options())


@contextmanager
def compiling_models(compiles: bool) -> Iterator[None]:
    global _compiles
    outer, _compiles = _compiles, compiles or _compiles
    try:
        yield
    finally:
        _compiles = outer


def compiles_models() -> bool:
    return _compiles
