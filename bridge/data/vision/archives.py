"""Fetching, checking and unpacking the files of a dataset."""

import gzip
import hashlib
import os
import tarfile
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from tqdm.auto import tqdm

from bridge.base.files import replacing
from bridge.errors import BridgeError, StorageError, UnsupportedError, UsageError

_TIMEOUT_SECONDS = 60


class DatasetError(BridgeError, RuntimeError):
    """A dataset's files are missing or damaged."""

    exit_status = 1


def _copy(source: Any, write: Callable[[bytes], Any] | None = None, size: int = 2**20) -> str:
    """Read a stream to its end, and return its MD5 sum."""
    digest = hashlib.md5(usedforsecurity=False)
    while chunk := source.read(size):
        digest.update(chunk)
        if write is not None:
            write(chunk)
    return digest.hexdigest()


def calculate_md5(fpath: Any, chunk_size: int = 2**20) -> str:
    with open(fpath, "rb") as file:
        return _copy(file, size=chunk_size)


def check_md5(fpath: Any, md5: str, **kwargs: Any) -> bool:
    return calculate_md5(fpath, **kwargs) == md5


def is_intact(fpath: Any, md5: str | None = None) -> bool:
    """Whether the file exists and, if one is given, has the checksum."""
    return os.path.isfile(fpath) and (md5 is None or check_md5(fpath, md5))


def _destination(url: str, root: Any, filename: str | None) -> Path:
    return Path(root, filename or url.rpartition("/")[2]).expanduser()


def _fetch(url: str, file: IO[bytes]) -> str:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(response, "read", size or None, desc=url) as source:
            md5 = _copy(source, file.write)
    if file.tell() < size:
        raise OSError("the connection ended early")
    return md5


def download_url(url: str, root: Any, filename: str | None = None, md5: str | None = None) -> None:
    """Fetch a file into `root`, unless it is there. A failed download leaves nothing behind."""
    path = _destination(url, root, filename)
    if is_intact(path, md5):
        return
    with replacing(path) as file:
        try:
            found = _fetch(url, file)
        except OSError as error:
            raise StorageError(f"cannot fetch {url}: {error}", fix=f"put it at {path}") from error
        if md5 not in (None, found):
            raise DatasetError(f"{url} has the MD5 sum {found}, not {md5}")


def _extract(archive: Path, folder: Path) -> None:
    if archive.name.endswith((".tar", ".tar.gz", ".tgz", ".tar.xz")):
        if not hasattr(tarfile, "data_filter"):
            raise UnsupportedError(
                "this Python cannot unpack a tar file safely",
                fix=f"update Python, or unpack {archive} into {folder} yourself",
            )
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    elif archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as bundle:
            bundle.extractall(folder)
    elif archive.suffix == ".gz":
        with replacing(folder / archive.stem) as file, gzip.open(archive) as source:
            _copy(source, file.write)
    else:
        raise UsageError(f"{archive} is not a tar, zip or gzip file")


def extract_archive(from_path: Any, to_path: Any = None, remove_finished: bool = False) -> None:
    """Unpack a tar, zip or gzip file, by default beside itself."""
    archive = Path(from_path)
    _extract(archive, archive.parent if to_path is None else Path(to_path).expanduser())
    if remove_finished:
        archive.unlink()


def download_and_extract_archive(
    url: str,
    download_root: Any,
    extract_root: Any = None,
    filename: str | None = None,
    md5: str | None = None,
    remove_finished: bool = False,
) -> None:
    """Download an archive, and unpack it into `extract_root`, by default beside itself."""
    download_url(url, download_root, filename, md5)
    folder = download_root if extract_root is None else extract_root
    extract_archive(_destination(url, download_root, filename), folder, remove_finished)
