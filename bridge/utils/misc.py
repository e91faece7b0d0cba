"""Small helpers that need nothing but the standard library."""

import argparse
import base64
import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bridge.base.ranks import utc_stamp


def maybe_recursive_call(
    object_or_dict: Any,
    method: str | Callable[..., Any],
    recursive_args: Any = None,
    recursive_kwargs: Any = None,
    **kwargs: Any,
) -> Any:
    """Call `method` on an object, or on each leaf of nested dicts.

    `recursive_args` and `recursive_kwargs` are nested like the dicts; `kwargs` go to every leaf.
    """
    if not isinstance(object_or_dict, dict):
        given = recursive_args or ()
        args = given if isinstance(given, list | tuple) else (given,)
        if isinstance(method, str):
            return getattr(object_or_dict, method)(*args, **(recursive_kwargs or {}), **kwargs)
        return method(object_or_dict, *args, **(recursive_kwargs or {}), **kwargs)
    results = type(object_or_dict)()
    for key, value in object_or_dict.items():
        branches = (
            nested if nested is None else nested[key]
            for nested in (recursive_args, recursive_kwargs)
        )
        results[key] = maybe_recursive_call(value, method, *branches, **kwargs)
    return results


def get_attr(obj: Any, key: str, inner_key: Any = None) -> Any:
    """Return `obj.key`, or `obj.key[inner_key]`."""
    value = getattr(obj, key)
    return value if inner_key is None else value[inner_key]


def get_utcnow_time(format: str | None = None) -> str:
    """Return the time in UTC, by default as `yymmdd.HHMMSS`."""
    return utc_stamp() if format is None else utc_stamp(format)


def make_hashable(o: Any) -> Any:
    """Return nested containers as tuples that name their kinds, whatever their keys' order."""
    kind = type(o).__name__
    if isinstance(o, dict):
        return tuple(sorted((kind, key, make_hashable(item)) for key, item in o.items()))
    if not isinstance(o, list | tuple | set | frozenset):
        return o
    tagged = [(kind, make_hashable(item)) for item in o]
    return tuple(tagged if isinstance(o, list | tuple) else sorted(tagged))


def get_hash(obj: Any) -> str:
    """Return a digest of nested containers, whatever their keys' order.

    Log folders are named by it.
    """
    digest = hashlib.sha256(repr(make_hashable(obj)).encode()).digest()
    return base64.urlsafe_b64encode(digest).decode()


def get_short_hash(obj: Any) -> str:
    """Return the first six characters of `get_hash`."""
    return get_hash(obj)[:6]


def is_exception(ex: Any) -> bool:
    return isinstance(ex, BaseException)


def boolean_flag(
    parser: argparse.ArgumentParser,
    name: str,
    default: bool | None = False,
    help: str | None = None,
    shorthand: str | None = None,
) -> None:
    """Add `--name` and `--no-name` to a parser."""
    dest = name.replace("-", "_")
    spellings = [f"--{name}"] if shorthand is None else [f"--{name}", f"-{shorthand}"]
    parser.add_argument(*spellings, dest=dest, action="store_true", default=default, help=help)
    parser.add_argument(f"--no-{name}", dest=dest, action="store_false")


def args_are_not_none(*args: Any) -> bool:
    return all(arg is not None for arg in args)


def pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Pair each item with the next. Unlike `itertools.pairwise`, this takes a keyword."""
    return itertools.pairwise(iterable)


def make_tuple(tuple_like: Any) -> Any:
    """Return a list or tuple as it is, and anything else as a pair of itself."""
    return tuple_like if isinstance(tuple_like, list | tuple) else (tuple_like,) * 2


def copy_directory(input_dir: Path, output_dir: Path) -> None:
    """Copy a tree into a folder that may exist."""
    shutil.copytree(input_dir, output_dir, dirs_exist_ok=True)


def format_metric(name: str, value: float) -> str:
    """Format with four decimals, or an exponent for values below 0.0001, even negative ones."""
    return f"{name}={value:{'1.3e' if value < 1e-4 else '.4f'}}"
