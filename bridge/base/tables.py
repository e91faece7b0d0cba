"""Recognising pandas objects without importing pandas."""

import sys
from typing import Any


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
