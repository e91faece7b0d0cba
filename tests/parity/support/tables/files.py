"""Images, CSV files, MNIST and CIFAR, read from small files that are written here."""

import hashlib
import pickle
import struct
from pathlib import Path

import numpy as np
import probe
import torch

from tables.homes import DATA, RELEASE, UTILS

RANDOM = np.random.RandomState(0)


def pixels(*shape):
    return RANDOM.randint(256, size=shape).astype(np.uint8)


def described(array):
    return [array.shape, array.dtype, probe.fingerprint(torch.as_tensor(np.array(array)))]


def images(image, readers):
    shapes = {"b/grey.png": (3, 5), "a/rgb.png": (3, 5, 3), "a/rgba.png": (3, 5, 4)}
    for name, shape in {**shapes, "b/photo.jpg": (8, 16, 3)}.items():
        Path("pictures", name).parent.mkdir(parents=True, exist_ok=True)
        image.imwrite(uri=f"pictures/{name}", im=pixels(*shape))
        for grayscale in (False, True):
            sample = readers.ImageReader("path", "image", "pictures", grayscale)({"path": name})
            probe.record(f"{name} {grayscale}", described(sample["image"]))
    flat = image.imread("pictures/b/grey.png", True, expand_dims=False, rootpath="pictures")
    probe.record("without channels", described(flat))
    image.imwrite(uri="mask.tif", im=pixels(3, 5) // 100)
    probe.record("mask", readers.MaskReader("path", "mask", ".")({"path": "mask.tif"}))
    probe.record("extensions", [image.has_image_extension(it) for it in ("a.JPG", "a.gif", "png")])


def frame(dataframe):
    return [list(dataframe.index), list(dataframe.columns), dataframe.to_numpy().tolist()]


def tables_19():
    from catalyst.utils import dataset, mask_to_overlay_image, pandas

    probe.record("overlay", mask_to_overlay_image(pixels(2, 2, 3), pixels(2, 2, 2), 100, 0.3))
    found = dataset.create_dataset("pictures/b pictures/a*", "*.png", str.upper)
    probe.record("create_dataset", list(found.items()))
    tags = {"dog-cat": list(range(7)), "ant": list(range(10, 14)), "bee": list(range(20, 25))}
    probe.record("split_dataset", dataset.split_dataset(tags, test_size=0.3, random_state=1))
    rows = dataset.create_dataframe(tags, columns=["label", "n"])
    classes = dataset.prepare_dataset_labeling(rows, "label")
    probe.record("labeling", classes)
    probe.record("separate_tags", frame(dataset.separate_tags(rows[5:9])))
    parts = dataset.split_dataframe(rows, test_size=3, random_state=2)
    probe.record("split_dataframe", list(map(frame, parts)))
    probe.record("default folds", frame(dataset.default_fold_split(rows, 1, 3)))
    probe.record("column folds", frame(dataset.column_fold_split(rows, "label", 1, 2)))
    for how in ("downsampling", "upsampling", 5):
        probe.record(f"balance {how}", frame(dataset.balance_classes(rows, "label", 3, how)))

    rows.to_csv("all.csv", index=False)
    rows[:2].to_csv("few.csv", index=False)
    labelled = {"tag2class": classes, "tag_column": "label", "class_column": "class"}
    for name, options in {
        "shuffled": {"in_csv": "all.csv", "train_folds": "0,2", "infer_folds": [1], "n_folds": 4},
        "stratified": {"in_csv": "all.csv", "train_folds": [1], "valid_folds": "0", **labelled},
        "files": {"in_csv_train": "few.csv,all.csv", "in_csv_valid": "few.csv"},
    }.items():
        whole, *lists = pandas.read_csv_data(seed=7, **options)
        probe.record(f"read_csv_data {name}", [frame(whole), lists])


def summary(dataset):
    samples = [dataset[index] for index in range(len(dataset))]
    values = [list(it.values()) if isinstance(it, dict) else it for it in samples]
    return [[isinstance(image, np.ndarray), described(image), *rest] for image, *rest in values]


def mnist_22():
    from catalyst.contrib import datasets
    from catalyst.contrib.datasets.misc import read_sn3_pascalvincent_tensor

    Path("MNIST/processed").mkdir(parents=True)
    for name in ("training.pt", "test.pt"):
        stored = (torch.tensor(pixels(16, 28, 28)), torch.tensor(pixels(16) % 10).long())
        torch.save(stored, f"MNIST/processed/{name}")
    here = {"root": ".", "download": False}
    probe.record("MNIST", summary(datasets.MNIST(**here)))
    probe.record("MNIST plain", summary(datasets.MNIST(".", False, False, None, True)))
    probe.record("PartialMNIST", summary(datasets.PartialMNIST(2, range(1, 9), **here)))
    training = datasets.MnistMLDataset(normalize=(3, 2), **here)
    probe.record(
        "MnistMLDataset", [summary(training), training.get_labels(), training.class_to_idx]
    )
    retrieval = datasets.MnistQGDataset(0.4, **here)
    probe.record("MnistQG", [summary(retrieval), retrieval.query_size, retrieval.gallery_size])
    Path("shorts").write_bytes(struct.pack(">3I4h", 11 * 256 + 2, 2, 2, 1, -2, 300, 4))
    probe.record("IDX", read_sn3_pascalvincent_tensor("shorts"))


def stored(kind, name, content):
    path = Path(kind.base_folder, name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pickle.dumps(content))
    return hashlib.md5(path.read_bytes()).hexdigest()


def cifar_22():
    from catalyst.contrib.datasets import cifar

    for kind, key in ((cifar.CIFAR10, "labels"), (cifar.CIFAR100, "fine_labels")):

        def batch(name, kind=kind, key=key):
            content = {"data": pixels(4, 3072), key: (pixels(4) % 10).tolist()}
            return [name, stored(kind, name, content)]

        kind.url = Path("absent").absolute().as_uri()
        kind.train_list = [batch(name) for name, _ in kind.train_list]
        kind.test_list = [batch(name) for name, _ in kind.test_list]
        names = {kind.meta["key"]: list("jihgfedcba")}
        kind.meta = {**kind.meta, "md5": stored(kind, kind.meta["filename"], names)}
        changed = kind(".", False, np.flipud, str)
        probe.record(kind.__name__, [summary(kind(".")), summary(changed), changed.class_to_idx])
    probe.record("Cifar10MLDataset", summary(cifar.Cifar10MLDataset(root=".")))
    probe.record("CifarQGDataset", summary(cifar.CifarQGDataset(".", np.fliplr, 0.5)))


def others_22():
    from catalyst.contrib.data.dataset_cv import ImageFolderDataset
    from catalyst.contrib.utils.report import get_classification_report

    probe.record("ImageFolderDataset", summary(ImageFolderDataset("pictures")))
    truth, scores = np.arange(20) % 3, RANDOM.dirichlet([1, 1, 1], 20)
    probe.record("report", frame(get_classification_report(truth, scores.argmax(1), scores)))
    Path("logs/checkpoints").mkdir(parents=True)
    torch.save({"model_state_dict": {"w": torch.ones(2)}}, "logs/checkpoints/train.1.pth")
    torch.save({"w": torch.arange(2.0)}, "logs/checkpoints/train.2.pth")
    torch.save({"w": torch.zeros(2)}, "logs/checkpoints/last.pth")
    probe.record("averaged", UTILS.get_averaged_weights_by_path_mask("train.*", "logs"))


def folds_20():
    tags = {"dog,cat": list(range(7)), "ant": list(range(10, 14)), "bee": list(range(20, 25))}
    probe.record("split", UTILS.split_dataset_train_test(tags, test_size=0.3, random_state=1))
    rows = UTILS.create_dataframe(tags, columns=["tag", "n"])
    probe.record("labeling", UTILS.get_dataset_labeling(rows, tag_column="tag"))
    probe.record("separate_tags", frame(UTILS.separate_tags(rows[5:9])))
    probe.record("folds", frame(UTILS.split_dataframe_on_folds(rows, 1, 3)))
    probe.record("column folds", frame(UTILS.split_dataframe_on_column_folds(rows, "tag", 1, 2)))
    probe.record("stratified", frame(UTILS.split_dataframe_on_stratified_folds(rows, "tag", 1, 2)))
    probe.record("ImageFolderDataset", summary(DATA.ImageFolderDataset("pictures")))


if (20,) < RELEASE < (22,):
    images(UTILS, DATA)
    if RELEASE < (21,):
        folds_20()
    else:
        mnist_22()
        cifar_22()
        others_22()
elif RELEASE < (20,):
    from catalyst.data import reader
    from catalyst.utils import image

    images(image, reader)
    tables_19()
else:
    from catalyst.contrib.data import reader_cv
    from catalyst.contrib.utils import image

    images(image, reader_cv)
    mnist_22()
    cifar_22()
    others_22()
