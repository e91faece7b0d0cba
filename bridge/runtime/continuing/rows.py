"""Checksums of a dataset's rows that are equal in another process, and on another machine."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterable
from typing import Any

from bridge.base.fingerprints import is_table, leaves_in
from bridge.runtime.continuing import checksums
from bridge.runtime.distributed import items
from bridge.utils.loaders import length_of

_SCRATCH_VARIABLE = re.compile(r"TMP|TEMP|SCRATCH")
_STORES = (
    "h5py",
    "lmdb",
    "zarr",
    "pyarrow",
    "datasets",
    "PIL",
    "sqlite3",
    "mmap",
    "zipfile",
    "tarfile",
)
_FILES_SAMPLED, _BYTES_SAMPLED = 32, 2**16


def is_store(thing: Any) -> bool:
    """A library's object, such as an HDF5 file, whose rows are not in its attributes."""
    return str(type(thing).__module__).partition(".")[0] in _STORES


class Rows:
    def __init__(self) -> None:
        scratch = {value for name, value in os.environ.items() if _SCRATCH_VARIABLE.search(name)}
        folders = sorted(filter(os.path.isabs, {os.getcwd(), *scratch}), key=len, reverse=True)
        self._scratch = re.compile(rf"^({'|'.join(map(re.escape, folders))})|\btmp\w{{8}}\b")
        self.reads_a_store = False

    def without_scratch(self, text: str) -> str:
        """A job's scratch folder has another name each time."""
        return self._scratch.sub("", text)

    def of_text(self, text: str) -> str:
        return self.without_scratch(text) + _sample_of_file(text)

    def of_collection(self, rows: Any, checksum: int | None = None) -> str:
        """Describe a long collection, or an array or a table whose `checksum` is known."""
        if isinstance(rows, set):
            rows = sorted(map(repr, leaves_in(list(rows))))
        sample = _sample_of(rows)
        self.reads_a_store |= any(map(is_store, _with_members(sample)))
        texts = [str(leaf) for leaf in leaves_in(sample) if isinstance(leaf, str | os.PathLike)]
        files = "".join(_sample_of_file(text) for text in texts if "." in text[-8:])
        if any(self._scratch.search(text) for text in texts):
            whole = leaves_in(rows.to_numpy() if is_table(rows) else rows)
            return f"{zlib.crc32(str([*map(self._of_leaf, whole)]).encode())}{files}"
        return f"{checksums.deep_checksum(rows) if checksum is None else checksum}{files}"

    def _of_leaf(self, leaf: Any) -> Any:
        return (
            checksums.checksum(leaf)
            if checksums.is_array(leaf)
            else self.without_scratch(str(leaf))
        )


def _sample_of(rows: Any) -> Any:
    is_text = str(getattr(getattr(rows, "dtype", None), "kind", "")) in ("O", "U")
    if checksums.is_array(rows) and not (is_table(rows) or (is_text and rows.ndim > 0)):
        return []
    evenly = slice(None, None, len(rows) // _FILES_SAMPLED + 1)
    if is_table(rows):
        return rows.iloc[evenly].to_numpy().tolist()
    if checksums.is_array(rows):
        return rows[evenly].tolist()
    return list(rows.items() if isinstance(rows, dict) else rows)[evenly]


def _with_members(sample: list[Any]) -> Iterable[Any]:
    for row in sample:
        if isinstance(row, dict):
            yield from row.values()
        else:
            yield from row if type(row) in (list, tuple) else [row]


def _sample_of_file(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return f"{os.path.getsize(path)} {zlib.crc32(file.read(_BYTES_SAMPLED))}"
    return ""


def of_loaded_items(dataset: Any) -> str:
    """Describe a sample of loaded items, without the parts that are drawn at random."""
    length = length_of(dataset) or 0
    readings = items.read_twice(dataset, items.sample_of(length))
    stable = items.without_parts(readings, items.random_parts_in(readings))
    return str((length, [[part.checksum for part in item] for item in stable]))
