"""Datasets over lists, arrays, folders and other datasets."""

import copy
import functools
import glob
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from bridge.data.readers import ImageReader, ReaderCompose, ScalarReader
from bridge.data.transforms import identity
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.images import has_image_extension

Transform = Callable[[Any], Any]


class ListDataset(Dataset[Any]):
    """Opens each row of a list with `open_fn`, then applies `dict_transform`."""

    def __init__(
        self, list_data: Sequence[Any], open_fn: Transform, dict_transform: Transform | None = None
    ) -> None:
        self.data = list_data
        self.open_fn = open_fn
        self.dict_transform = identity if dict_transform is None else dict_transform

    def __getitem__(self, index: int) -> Any:
        return self.dict_transform(self.open_fn(self.data[index]))

    def __len__(self) -> int:
        return len(self.data)


class PathsDataset(ListDataset):
    """A `ListDataset` of files, each labelled by `label_fn`."""

    def __init__(
        self,
        filenames: Iterable[Any],
        open_fn: Transform,
        label_fn: Transform,
        features_key: str = "features",
        target_key: str = "targets",
        **list_dataset_params: Any,
    ) -> None:
        rows = [{features_key: path, target_key: label_fn(path)} for path in filenames]
        super().__init__(rows, open_fn, **list_dataset_params)


class ImageFolderDataset(PathsDataset):
    """The images at `rootpath/<class>/<file>`. Classes are numbered in sorted order."""

    def __init__(
        self,
        rootpath: str,
        target_key: str = "targets",
        dir2class: Mapping[str, int] | None = None,
        dict_transform: Transform | None = None,
    ) -> None:
        paths = sorted(filter(has_image_extension, glob.glob(f"{glob.escape(str(rootpath))}/*/*")))
        folders = sorted({Path(path).parent.name for path in paths})
        classes = (
            {folder: folders.index(folder) for folder in folders}
            if dir2class is None
            else dir2class
        )
        read_class = ScalarReader(target_key, dtype=int, default_value=-1)
        super().__init__(
            paths,
            open_fn=ReaderCompose([ImageReader("image", rootpath=rootpath), read_class]),
            label_fn=lambda path: classes[Path(path).parent.name],
            features_key="image",
            target_key=target_key,
            dict_transform=dict_transform,
        )


class NumpyDataset(Dataset[Any]):
    """Gives a copy of each row of an array, in a dict."""

    def __init__(
        self,
        numpy_data: np.ndarray,
        numpy_key: str = "features",
        dict_transform: Transform | None = None,
    ) -> None:
        self.data = numpy_data
        self.key = numpy_key
        self.dict_transform = identity if dict_transform is None else dict_transform

    def __getitem__(self, index: int) -> Any:
        return self.dict_transform({self.key: np.array(self.data[index])})

    def __len__(self) -> int:
        return len(self.data)


def _merge_samples(merged: Any, sample: Any) -> Any:
    if not (isinstance(merged, dict) and isinstance(sample, Mapping)):
        return sample
    return {**merged, **{key: _merge_samples(merged.get(key), sample[key]) for key in sample}}


class MergeDataset(Dataset[Any]):
    """Merges the dicts that equally long datasets give at an index. Later datasets win."""

    def __init__(self, *datasets: Any, dict_transform: Transform | None = None) -> None:
        lengths = [len(dataset) for dataset in datasets]
        if len(set(lengths)) != 1:
            raise UsageError(f"the datasets must be equally long, but have the lengths {lengths}")
        self.len = self.length = lengths[0]
        self.datasets = datasets
        self.dict_transform = dict_transform

    def __getitem__(self, index: int) -> Any:
        first, *others = (dataset[index] for dataset in self.datasets)
        merged = functools.reduce(_merge_samples, filter(None, others), copy.deepcopy(first))
        return merged if self.dict_transform is None else self.dict_transform(merged)

    def __len__(self) -> int:
        return self.length


class SelfSupervisedDatasetWrapper(Dataset[Any]):
    """Gives the sample, two augmented views of it and, if the dataset has one, the target."""

    def __init__(
        self,
        dataset: Any,
        transforms: Transform | None = None,
        transform_left: Transform | None = None,
        transform_right: Transform | None = None,
        transform_original: Transform | None = None,
        is_target: bool = True,
    ) -> None:
        if transform_left is None or transform_right is None:
            if transforms is None:
                raise UsageError("give `transforms`, or `transform_left` and `transform_right`")
            if transform_left is not None or transform_right is not None:
                notify("one view uses its own transform; Catalyst used `transforms` for both")
            transform_left = transforms if transform_left is None else transform_left
            transform_right = transforms if transform_right is None else transform_right
        self.dataset = dataset
        self.transform_left = transform_left
        self.transform_right = transform_right
        self.transform_original = transform_original
        self.is_target = is_target

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        sample, target = self.dataset[idx] if self.is_target else (self.dataset[idx], None)
        original = (self.transform_original or identity)(sample)
        views = (original, self.transform_left(sample), self.transform_right(sample))
        return (*views, target) if self.is_target else views

    def __len__(self) -> int:
        return len(self.dataset)


class MetricLearningTrainDataset(Dataset[Any], ABC):
    """A dataset that can list its labels for a sampler."""

    @abstractmethod
    def get_labels(self) -> list[int]: ...


class QueryGalleryDataset(Dataset[Any], ABC):
    """A dataset for retrieval, whose samples hold `features`, `targets` and `is_query`."""

    @abstractmethod
    def __getitem__(self, item: int) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def query_size(self) -> int: ...

    @property
    @abstractmethod
    def gallery_size(self) -> int: ...
