"""Reads folds from CSV files, returning None instead of an empty part for a missing file."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from bridge.utils import folds

_Reader = Callable[..., tuple[Any, ...]]
_PARTS = ("in_csv_train", "in_csv_valid", "in_csv_infer")


def _with_none_for_unnamed(read: _Reader) -> _Reader:
    @functools.wraps(read)
    def read_named(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        rows, *parts = read(*args, **kwargs)
        given = inspect.signature(read).bind(*args, **kwargs).arguments
        if given.get("in_csv") is not None:
            return rows, *parts
        named = [given.get(name) is not None for name in _PARTS]
        if sum(named) == 1 and isinstance(parts[0], list):
            # Catalyst used one frame for both, and dropped the column.
            rows = rows.drop(columns="fold")
        return rows, *(part if kept else None for kept, part in zip(named, parts, strict=True))

    return read_named


read_multiple_dataframes = _with_none_for_unnamed(folds.read_multiple_dataframes)
read_csv_data = _with_none_for_unnamed(folds.read_csv_data)
