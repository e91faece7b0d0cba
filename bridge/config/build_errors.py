"""Makes whatever a factory raises an error that callers of Catalyst's registries catch.

Catalyst wrapped it in a type of its own. Here it keeps its type too, so that a config's mistake is
still shown with its line, and an error in the user's code with its traceback.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any


class RegistryException(Exception):
    """A name that a registry lacks or refuses, or a component that could not be built."""

    def __init__(self, message: object = "", *details: object) -> None:
        super().__init__(message, *details)


@contextlib.contextmanager
def also_raised_as(*kinds: Any) -> Iterator[None]:
    """A context manager, or a decorator."""
    try:
        yield
    except Exception as error:
        lacking = tuple(kind for kind in kinds if not isinstance(error, kind))
        if not lacking:
            raise
        original: Any = type(error)
        try:
            widened = _as_instance_of(_joined(original, lacking), error)
        except (TypeError, AttributeError):  # a final class, or a frozen instance
            raise _joined(Exception, kinds)(repr(error)) from error
        if widened is error:
            raise
        raise widened.with_traceback(error.__traceback__) from error.__cause__


@functools.cache
def _joined(original: Any, others: tuple[type[Exception], ...]) -> type[Exception]:
    """A subclass of them all, which shows and pickles as the original."""

    def reduce(error: Exception) -> tuple[Any, ...]:
        make, *rest = original.__reduce__(error)
        return original if make is type(error) else make, *rest

    is_covered = any(issubclass(other, original) for other in others)
    members = {"__module__": original.__module__, "__qualname__": original.__qualname__}
    bases = others if is_covered else (original, *others)
    return type(original.__name__, bases, {**members, "__reduce__": reduce})


def _as_instance_of(kind: type[Exception], error: Any) -> Exception:
    """The error itself, or a copy of one of Python's own, whose class cannot be changed."""
    if type(error).__module__ != "builtins":
        error.__class__ = kind
        return error
    _, arguments, *state = error.__reduce__()
    copy = kind(*arguments)
    copy.__setstate__(*state or [None])
    if isinstance(error, AttributeError | NameError):  # Python's suggestions need these
        for name in {"name", "obj"}.intersection(dir(error)):
            setattr(copy, name, getattr(error, name))
    return copy
