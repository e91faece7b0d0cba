"""The `--trainer.*` arguments, on their way to every Trainer that a command starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# Not a context variable: a script may train in a thread of its own.
_options: dict[str, Any] = {}


@contextmanager
def trainer_options(options: Mapping[str, Any]) -> Iterator[None]:
    global _options
    outer, _options = _options, {**_options, **options}
    try:
        yield
    finally:
        _options = outer


def current_trainer_options() -> dict[str, Any]:
    return dict(_options)
