"""Finding a metric's inputs in a batch."""

from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import MissingKeyError
from bridge.errors import suggest


def pick(values: Any, key: Any, reader: object) -> Any:
    """`values[key]`, or an error that names the callback and the keys that exist."""
    try:
        return values[key]
    except KeyError:
        if not isinstance(values, Mapping):
            raise
        problem = f"{type(reader).__name__} reads `{key}`, which is missing"
        raise MissingKeyError(problem, fix=suggest(key, values)) from None
    except IndexError:
        if not (isinstance(key, str) and hasattr(values, "shape")):
            raise
        problem = f"{type(reader).__name__} reads `{key}` of a bare {type(values).__name__}"
        fix = "have the dataset give a pair or a dict, and the runner name its outputs"
        raise MissingKeyError(problem, fix=fix) from None
