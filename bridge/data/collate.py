"""Collate functions."""

from collections.abc import Mapping
from typing import Any

from torch.utils.data import default_collate


class FilteringCollateFn:
    """Collates as torch does, but leaves the values under `keys` as plain lists."""

    def __init__(self, *keys: Any) -> None:
        self.keys = keys

    def __call__(self, batch: list[Any]) -> Any:
        if not isinstance(batch[0], Mapping):
            return default_collate(batch)
        columns = {key: [sample[key] for sample in batch] for key in batch[0]}
        return {
            key: column if key in self.keys else default_collate(column)
            for key, column in columns.items()
        }
