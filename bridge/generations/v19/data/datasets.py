"""List datasets in 19.x, which could cache their samples."""

import copy
import random
from collections.abc import Iterable, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset, default_collate

from bridge.data.datasets import Transform
from bridge.data.lists import pinned_loader
from bridge.notices import notify


class ListDataset(Dataset[Any]):
    """Opens and transforms each row, or with `cache_prob` reuses what it last made of it.

    Each read draws from `random`, with or without a cache; later augmentations depend on that.
    """

    def __init__(
        self,
        list_data: Sequence[Any],
        open_fn: Transform,
        dict_transform: Transform | None = None,
        cache_prob: float = -1,
        cache_transforms: bool = False,
    ) -> None:
        self.data = list_data
        self.open_fn = open_fn
        self.dict_transform = dict_transform
        self.cache_prob = cache_prob
        self.cache_transforms = cache_transforms
        self.cache: dict[int, Any] = {}
        if cache_prob > 0 and dict_transform is not None and not cache_transforms:
            notify(
                "ListDataset transforms a copy of a cached sample. In Catalyst, a transform that "
                "works in place (Augmentor does) changed the cache, and so piled up"
            )

    def _transformed(self, sample: Any) -> Any:
        return sample if self.dict_transform is None else self.dict_transform(sample)

    def prepare_new_item(self, index: int) -> Any:
        sample = self.open_fn(self.data[index])
        return self._transformed(sample) if self.cache_transforms else sample

    def prepare_item_from_cache(self, index: int) -> Any:
        return self.cache.get(index)

    def __getitem__(self, index: int) -> Any:
        sample = self.prepare_item_from_cache(index) if random.random() < self.cache_prob else None
        if sample is None:
            sample = self.prepare_new_item(index)
            if self.cache_prob > 0:
                self.cache[index] = sample
        if self.cache_transforms or self.dict_transform is None:
            return sample
        return self._transformed(copy.deepcopy(sample) if self.cache_prob > 0 else sample)

    def __len__(self) -> int:
        return len(self.data)


class PathsDataset(ListDataset):
    """A `ListDataset` of files under `features`, with what `label_fn` says under `targets`."""

    def __init__(
        self,
        filenames: Iterable[Any],
        open_fn: Transform,
        label_fn: Transform,
        **list_dataset_params: Any,
    ) -> None:
        rows = [{"features": path, "targets": label_fn(path)} for path in filenames]
        super().__init__(rows, open_fn, **list_dataset_params)


def get_loader(
    data_source: Sequence[Any],
    open_fn: Transform,
    dict_transform: Transform | None = None,
    dataset_cache_prob: float = -1,
    sampler: Any = None,
    collate_fn: Transform = default_collate,
    batch_size: int = 32,
    num_workers: int = 4,
    shuffle: bool = False,
    drop_last: bool = False,
) -> DataLoader[Any]:
    """A loader over a `ListDataset`."""
    dataset = ListDataset(data_source, open_fn, dict_transform, dataset_cache_prob)
    options = {"num_workers": num_workers, "collate_fn": collate_fn, "drop_last": drop_last}
    return pinned_loader(dataset, batch_size, shuffle, sampler, **options)
