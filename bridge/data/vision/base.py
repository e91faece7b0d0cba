"""What the image datasets share."""

import os
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from bridge.data.datasets import QueryGalleryDataset, Transform
from bridge.errors import UsageError


class StandardTransform:
    """A transform for the input and one for the target, either of which may be missing."""

    def __init__(
        self, transform: Transform | None = None, target_transform: Transform | None = None
    ) -> None:
        self.transform = transform
        self.target_transform = target_transform

    def __call__(self, input: Any, target: Any) -> tuple[Any, Any]:
        return (
            input if self.transform is None else self.transform(input),
            target if self.target_transform is None else self.target_transform(target),
        )


class VisionDataset(Dataset[Any]):
    """A dataset that is stored under `root`."""

    def __init__(
        self,
        root: Any,
        transforms: Any = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise UsageError("give either `transforms`, or `transform` and `target_transform`")
            transforms = StandardTransform(transform, target_transform)
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        facts = [f"Number of datapoints: {len(self)}", f"Root location: {self.root}"]
        lines = [f"Dataset {type(self).__name__}", *facts, *self.extra_repr().splitlines()]
        return "\n    ".join(lines)


class LabelledImages(VisionDataset):
    """The training or the test part of a dataset, held in memory."""

    data: Any
    targets: Any
    classes: Any
    train: bool

    @property
    def class_to_idx(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def keep_rows(self, rows: Any) -> None:
        self.data = self.data[rows]
        is_list = isinstance(self.targets, list)
        self.targets = np.array(self.targets)[rows].tolist() if is_list else self.targets[rows]

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


def for_training(arguments: dict[str, Any]) -> dict[str, Any]:
    if not arguments.get("train", True):
        raise UsageError("a metric-learning dataset is for training", fix="leave out `train`")
    return arguments


class UnseenClasses(QueryGalleryDataset):
    """The classes from `_split` on, divided into queries and then the gallery."""

    _split = 5

    def __init__(self, images: LabelledImages, gallery_fraq: float) -> None:
        images.keep_rows(np.asarray(images.targets) >= self._split)
        self._images = images
        self._gallery_size = int(gallery_fraq * len(images))
        self._is_query = torch.arange(len(images)) < self.query_size

    def __getitem__(self, idx: int) -> dict[str, Any]:
        features, target = self._images[idx]
        return {"features": features, "targets": target, "is_query": self._is_query[idx]}

    def __len__(self) -> int:
        return len(self._images)

    def __repr__(self) -> str:
        return repr(self._images)

    @property
    def gallery_size(self) -> int:
        return self._gallery_size

    @property
    def query_size(self) -> int:
        return len(self) - self._gallery_size

    @property
    def data(self) -> Any:
        return self._images.data

    @property
    def targets(self) -> Any:
        return self._images.targets
