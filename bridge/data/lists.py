"""Builds a loader from a list, and a batch of one sample from a loader."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from bridge.data.datasets import ListDataset, Transform
from bridge.errors import UsageError, suggest


def pinned_loader(dataset: Any, *args: Any, **options: Any) -> DataLoader[Any]:
    """Return a loader that pins its batches where there is a GPU."""
    options["pin_memory"] = torch.cuda.is_available()
    return DataLoader(dataset, *args, **options)


def get_loader(
    data_source: Sequence[Any],
    open_fn: Transform,
    dict_transform: Transform | None = None,
    sampler: Any = None,
    collate_fn: Transform = default_collate,
    batch_size: int = 32,
    num_workers: int = 4,
    shuffle: bool = False,
    drop_last: bool = False,
) -> DataLoader[Any]:
    """Return a loader over a `ListDataset`."""
    dataset = ListDataset(data_source, open_fn, dict_transform)
    options = {"num_workers": num_workers, "collate_fn": collate_fn, "drop_last": drop_last}
    return pinned_loader(dataset, batch_size, shuffle, sampler, **options)


def get_native_batch_from_loader(loader: Any, batch_index: int = 0) -> Any:
    """Return a batch of one row of the loader's dataset."""
    return loader.collate_fn([loader.dataset[batch_index]])


def get_native_batch_from_loaders(
    loaders: Mapping[str, Any], loader: str | int = 0, batch_index: int = 0
) -> Any:
    """Call `get_native_batch_from_loader` on the loader with this name or position."""
    if isinstance(loader, str) and loader not in loaders:
        raise UsageError(f"there is no loader `{loader}`", fix=suggest(loader, loaders))
    chosen = loaders[loader] if isinstance(loader, str) else list(loaders.values())[loader]
    return get_native_batch_from_loader(chosen, batch_index)
