"""MNIST from 20.05 to 21.10, which took transforms, and the helpers that read its files."""

from typing import Any

from torch import Tensor

from bridge.data.datasets import MetricLearningTrainDataset, Transform
from bridge.data.vision.archives import DatasetError
from bridge.data.vision.base import StandardTransform, UnseenClasses, for_training
from bridge.data.vision.mnist import MnistFiles, read_sn3_pascalvincent_tensor


def get_int(b: bytes) -> int:
    return int.from_bytes(b, "big")


def _read_bytes(path: Any, axes: int) -> Tensor:
    values = read_sn3_pascalvincent_tensor(path, strict=False)
    if values.ndim != axes or values.dtype.is_signed:
        raise DatasetError(f"{path} does not hold bytes along {axes} axes")
    return values


def read_label_file(path: Any) -> Tensor:
    return _read_bytes(path, axes=1).long()


def read_image_file(path: Any) -> Tensor:
    return _read_bytes(path, axes=3)


class MNIST(MnistFiles):
    """Pairs of an array of bytes and its digit. A subclass has a folder under its own name."""

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
    ) -> None:
        self.cache_folder = type(self).__name__
        super().__init__(root, train, download)
        self.transform = transform
        self.target_transform = target_transform

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        transforms = StandardTransform(self.transform, self.target_transform)
        return transforms(self.data[index].numpy(), int(self.targets[index]))


class AllDigitsMLDataset(MetricLearningTrainDataset, MNIST):
    """`MnistMLDataset` before it kept some digits back."""

    def get_labels(self) -> list[int]:
        return self.targets.tolist()


class MnistMLDataset(AllDigitsMLDataset):
    """The training images of the digits 0 to 4."""

    _split = 5
    classes = MNIST.classes[:_split]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**for_training(kwargs))
        self.keep_rows(self.targets < self._split)


class MnistQGDataset(UnseenClasses):
    """The test images of the digits 5 to 9, as queries and gallery."""

    classes = MNIST.classes[UnseenClasses._split :]

    def __init__(
        self, root: Any, transform: Transform | None = None, gallery_fraq: float = 0.2
    ) -> None:
        self._mnist = MNIST(root, train=False, transform=transform, download=True)
        super().__init__(self._mnist, gallery_fraq)


class AllDigitsQGDataset(MnistQGDataset):
    """`MnistQGDataset` before it kept some digits back."""

    _split = 0
    classes = MNIST.classes


AllDigitsMLDataset.__name__ = "MnistMLDataset"  # which names its folder
