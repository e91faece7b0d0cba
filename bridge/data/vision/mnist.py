"""MNIST (LeCun, Cortes and Burges)."""

import gzip
import lzma
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.files import replacing
from bridge.data.datasets import MetricLearningTrainDataset
from bridge.data.vision.archives import DatasetError, download_and_extract_archive
from bridge.data.vision.base import LabelledImages, UnseenClasses, for_training
from bridge.errors import UsageError

_MIRROR = "https://storage.googleapis.com/cvdf-datasets/mnist"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_IDX_TYPES = {8: "u1", 9: "i1", 11: "i2", 12: "i4", 13: "f4", 14: "f8"}


def open_maybe_compressed_file(path: Any) -> Any:
    """Open a file, decompressing it if needed. A stream is returned as it is."""
    if hasattr(path, "read"):
        return path
    codec = {".gz": gzip, ".xz": lzma}.get(Path(path).suffix)
    return open(path, "rb") if codec is None else codec.open(path)


def _content(source: Any) -> bytes:
    if hasattr(source, "read"):
        return source.read()
    with open_maybe_compressed_file(source) as file:
        return file.read()


def read_sn3_pascalvincent_tensor(path: Any, strict: bool = True) -> Tensor:
    """Read the tensor in an IDX file. Unless `strict`, values beyond its shape are ignored."""
    content = _content(path)
    try:
        kind, axes = _IDX_TYPES[int.from_bytes(content[:3], "big")], content[3]
        shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
        count = -1 if strict else math.prod(shape)
        values = np.frombuffer(content, f">{kind}", count, offset=4 + 4 * axes).reshape(shape)
    except (LookupError, ValueError) as error:
        raise DatasetError(f"{path} is not a whole IDX file", fix="fetch it again") from error
    return torch.from_numpy(values.astype(kind))


class MnistFiles(LabelledImages):
    """The digits as bytes, read from `root/MNIST/processed`."""

    resources: Sequence[tuple[str, str | None]] = (
        (f"{_MIRROR}/train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        (f"{_MIRROR}/train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        (f"{_MIRROR}/t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        (f"{_MIRROR}/t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    )
    cache_folder = "MNIST"
    training_file = "training.pt"
    test_file = "test.pt"
    classes: Any = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]  # noqa: RUF012

    def __init__(self, root: Any, train: bool, download: bool) -> None:
        super().__init__(root)
        self.train = train
        if download:
            self.download()
        if not self._check_exists():
            raise DatasetError(f"no MNIST in {self.processed_folder}", fix="pass download=True")
        path = Path(self.processed_folder, self.training_file if train else self.test_file)
        self.data, self.targets = map(torch.as_tensor, torch.load(path, weights_only=True))

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, self.cache_folder, "raw")

    @property
    def processed_folder(self) -> str:
        return os.path.join(self.root, self.cache_folder, "processed")

    def _check_exists(self) -> bool:
        names = (self.training_file, self.test_file)
        return all(Path(self.processed_folder, name).exists() for name in names)

    def download(self) -> None:
        """Make the processed files, fetching only the raw ones that are missing."""
        if self._check_exists():
            return
        raw = Path(self.raw_folder)
        for url, md5 in self.resources:
            if not (raw / Path(url).stem).exists():
                download_and_extract_archive(url, raw, md5=md5)
        for part, name in (("train", self.training_file), ("t10k", self.test_file)):
            images = read_sn3_pascalvincent_tensor(raw / f"{part}-images-idx3-ubyte")
            labels = read_sn3_pascalvincent_tensor(raw / f"{part}-labels-idx1-ubyte")
            with replacing(Path(self.processed_folder, name)) as file:
                torch.save((images, labels.long()), file)


class MNIST(MnistFiles):
    """Pairs of image and digit. As in Catalyst, pixels run to 255 when `normalize` is applied."""

    def __init__(
        self,
        root: Any,
        train: bool = True,
        download: bool = True,
        normalize: Sequence[float] | None = (0.1307, 0.3081),
        numpy: bool = False,
    ) -> None:
        if normalize is not None and len(normalize) != 2:
            raise UsageError(f"normalize must be a mean and a deviation, not {normalize}")
        self.normalize = normalize
        self.numpy = numpy
        super().__init__(root, train, download)

    @staticmethod
    def normalize_tensor(tensor: Tensor, mean: Any = 0.0, std: Any = 1.0) -> Tensor:
        return (tensor - tensor.new_tensor(mean)) / tensor.new_tensor(std)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.data[index][None].float()
        if self.normalize is not None:
            image = self.normalize_tensor(image, *self.normalize)
        return image[0].cpu().numpy() if self.numpy else image, int(self.targets[index])


class PartialMNIST(MNIST):
    """The first `num_samples` images of each of `classes`, in their stored order."""

    def __init__(
        self, num_samples: int = 100, classes: Sequence[int] | None = (0, 1, 2), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_samples = num_samples
        self.classes = sorted(classes or range(10))
        firsts = [torch.where(self.targets == digit)[0][:num_samples] for digit in self.classes]
        self.keep_rows(torch.cat(firsts).unique())


class MnistMLDataset(MetricLearningTrainDataset, MNIST):
    """The training images of the digits 0 to 4."""

    _split = 5
    classes = MNIST.classes[:_split]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**for_training(kwargs))
        self.keep_rows(self.targets < self._split)

    def get_labels(self) -> list[int]:
        return self.targets.tolist()


class MnistQGDataset(UnseenClasses):
    """The test images of the digits 5 to 9, as queries and gallery."""

    classes = MNIST.classes[UnseenClasses._split :]

    def __init__(self, gallery_fraq: float = 0.2, **kwargs: Any) -> None:
        self._mnist = MNIST(train=False, **kwargs)
        super().__init__(self._mnist, gallery_fraq)
