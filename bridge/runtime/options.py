"""The `--trainer.*` arguments, on their way to every Trainer that a command starts."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

FIRST_FOLDER = os.getcwd()
"""Where the command began, and so where other ranks repeat it."""

# Not a context variable: a script may train in a thread of its own.
_make_options: Callable[[], Mapping[str, Any]] = dict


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
