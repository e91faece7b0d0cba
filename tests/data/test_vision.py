"""Fetching and unpacking. Every URL here is a `file:` URL of something that the test wrote."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from bridge.compat.v22.contrib.datasets import CIFAR100, MNIST, cifar, misc

from bridge.errors import StorageError

IMAGES = struct.pack(">4I", 0x803, 2, 28, 28) + bytes([0] * 784 + [255] * 784)
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 3])


def md5(content):
    return hashlib.md5(content).hexdigest()


def published(path, content):
    path.write_bytes(content)
    return path.as_uri(), md5(content)


def tar_of(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    folder.mkdir()
    resources = [
        published(folder / f"{part}-{kind}-ubyte.gz", gzip.compress(content))
        for part in ("train", "t10k")
        for kind, content in (("images-idx3", IMAGES), ("labels-idx1", LABELS))
    ]
    monkeypatch.setattr(MNIST, "resources", resources)
    return folder


def test_mnist_is_fetched_once(mirror, tmp_path):
    MNIST(tmp_path)
    for archive in [*mirror.iterdir(), *(tmp_path / "MNIST/raw").iterdir()]:
        archive.unlink()

    image, digit = MNIST(tmp_path, train=False, normalize=(55, 100))[1]

    assert (image.shape, image.unique().tolist(), digit) == ((1, 28, 28), [2], 3)


def test_missing_mnist_names_its_folder(mirror, tmp_path):
    with pytest.raises(RuntimeError, match=r"no MNIST in .*processed"):
        MNIST(tmp_path, download=False)


def test_a_raw_file_that_is_cut_short_is_named(mirror, tmp_path):
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw/train-images-idx3-ubyte").write_bytes(IMAGES[:-1])

    with pytest.raises(RuntimeError, match="train-images-idx3-ubyte is not a whole IDX file"):
        MNIST(tmp_path)


def test_a_failed_download_leaves_nothing(tmp_path):
    url, _ = published(tmp_path / "data.bin", b"other")

    with pytest.raises(RuntimeError, match="MD5"):
        misc.download_url(url, tmp_path / "to", md5=md5(b"expected"))
    with pytest.raises(StorageError, match="cannot fetch"):
        misc.download_url(url + ".absent", tmp_path / "to")

    assert list((tmp_path / "to").iterdir()) == []


def test_a_zip_is_unpacked_and_removed(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as bundle:
        bundle.writestr("in/side.txt", "text")
    url = (tmp_path / "a.zip").as_uri()

    misc.download_and_extract_archive(url, tmp_path / "to", tmp_path / "out", remove_finished=True)

    assert (tmp_path / "out/in/side.txt").read_text() == "text"
    assert list((tmp_path / "to").iterdir()) == []


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    url, _ = published(tmp_path / "a.tgz", tar_of({"../outside": b""}))

    with pytest.raises(tarfile.TarError):
        misc.download_and_extract_archive(url, tmp_path / "to")

    assert not (tmp_path / "outside").exists()


@pytest.fixture
def small_cifar(tmp_path, monkeypatch):
    batch = pickle.dumps({"data": np.zeros((2, 3072), np.uint8), "fine_labels": [6, 1]})
    names = pickle.dumps({"names": list("abcdefg")})
    archive = tar_of({"small/batch": batch, "small/meta": names})
    url, checksum = published(tmp_path / "small.tgz", archive)
    described = {
        "url": url,
        "tgz_md5": checksum,
        "base_folder": "small",
        "train_list": [["batch", md5(batch)]],
        "test_list": [["batch", md5(batch)]],
        "meta": {"filename": "meta", "key": "names", "md5": md5(names)},
    }
    for kind in (cifar.CIFAR10, CIFAR100):
        for name, value in described.items():
            monkeypatch.setattr(kind, name, value)
    return tmp_path / "root"


def test_damaged_cifar_is_refused_until_it_is_fetched_again(small_cifar):
    CIFAR100(small_cifar, download=True)
    (small_cifar / "small/meta").write_bytes(b"damaged")

    with pytest.raises(RuntimeError, match="missing or damaged"):
        CIFAR100(small_cifar)
    assert CIFAR100(small_cifar, download=True).class_to_idx["g"] == 6


def test_cifar_for_metric_learning(small_cifar):
    with pytest.raises(RuntimeError, match="missing or damaged"):
        cifar.CifarQGDataset(small_cifar, download=False)

    assert cifar.Cifar10MLDataset(root=small_cifar, download=True).get_labels() == [1]
    assert cifar.CifarQGDataset(small_cifar, target_transform=str)[0]["targets"] == "6"
