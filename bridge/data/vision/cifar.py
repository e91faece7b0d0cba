"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009)."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from bridge.data.datasets import MetricLearningTrainDataset, Transform
from bridge.data.vision.archives import DatasetError, download_and_extract_archive, is_intact
from bridge.data.vision.base import LabelledImages, StandardTransform, UnseenClasses, for_training
from bridge.errors import UsageError
from bridge.notices import notify

Files = Sequence[Sequence[str]]


class CIFAR10(LabelledImages):
    """Pairs of a 32 x 32 x 3 array of bytes and its class."""

    base_folder = "cifar-10-batches-py"
    filename = "cifar-10-python.tar.gz"
    url = f"https://www.cs.toronto.edu/~kriz/{filename}"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: Files = (
        ("data_batch_1", "c99cafc152244af753f735de768cd75f"),
        ("data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"),
        ("data_batch_3", "54ebc095f3ab1f0389bbae665268c751"),
        ("data_batch_4", "634d18415352ddfa80567beed471001a"),
        ("data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"),
    )
    test_list: Files = (("test_batch", "40351d587109b95175f43aff81a1287e"),)
    meta: Mapping[str, str] = MappingProxyType(
        {
            "filename": "batches.meta",
            "key": "label_names",
            "md5": "5ff9c542aee3614f3951f8cda6e48888",
        }
    )

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        if not self._check_integrity():
            folder = Path(self.root, self.base_folder)
            raise DatasetError(f"{folder} is missing or damaged", fix="pass download=True")
        parts = [self._read(name) for name, _ in (self.train_list if train else self.test_list)]
        planes = np.concatenate([part["data"] for part in parts]).reshape(-1, 3, 32, 32)
        self.data = np.moveaxis(planes, 1, -1)
        key = "labels" if "labels" in parts[0] else "fine_labels"
        self.targets = [label for part in parts for label in part[key]]
        self.classes = self._read(self.meta["filename"])[self.meta["key"]]

    def _read(self, name: str) -> dict[str, Any]:
        content = Path(self.root, self.base_folder, name).read_bytes()
        return pickle.loads(content, encoding="latin1")  # its checksum was verified

    def _check_integrity(self) -> bool:
        files = [*self.train_list, *self.test_list, (self.meta["filename"], self.meta["md5"])]
        return all(is_intact(Path(self.root, self.base_folder, name), md5) for name, md5 in files)

    def download(self) -> None:
        if not self._check_integrity():
            download_and_extract_archive(self.url, self.root, None, self.filename, self.tgz_md5)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        both = StandardTransform(self.transform, self.target_transform)
        return both(self.data[index], self.targets[index])


class CIFAR100(CIFAR10):
    """CIFAR-100, with its hundred fine classes."""

    base_folder = "cifar-100-python"
    filename = "cifar-100-python.tar.gz"
    url = f"https://www.cs.toronto.edu/~kriz/{filename}"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list = (("train", "16019d7e3df5f24257cddd939b257f8d"),)
    test_list = (("test", "f0ef6b0ae62326f3e7ffdfab6717acfc"),)
    meta = MappingProxyType(
        {"filename": "meta", "key": "fine_label_names", "md5": "7973b15100ade9c7d40fb424638fde48"}
    )


class Cifar10MLDataset(MetricLearningTrainDataset, CIFAR10):
    """The training images of the classes 0 to 4."""

    _split = 5

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**for_training(kwargs))
        self.keep_rows(np.array(self.targets) < self._split)

    def get_labels(self) -> list[int]:
        return list(self.targets)


class CifarQGDataset(UnseenClasses):
    """The test images of the classes 5 to 9, as queries and gallery."""

    classes = ("5 - dog", "6 - frog", "7 - horse", "8 - ship", "9 - truck")

    def __init__(
        self,
        root: Any,
        transform: Transform | None = None,
        gallery_fraq: float = 0.2,
        **kwargs: Any,
    ) -> None:
        if kwargs.pop("train", False):
            raise UsageError("CifarQGDataset holds test images only", fix="leave out `train`")
        if kwargs.get("target_transform") is not None:
            notify("CifarQGDataset applies `target_transform`; Catalyst ignored it")
        self._cifar = CIFAR10(
            root, train=False, transform=transform, **{"download": True, **kwargs}
        )
        super().__init__(self._cifar, gallery_fraq)
