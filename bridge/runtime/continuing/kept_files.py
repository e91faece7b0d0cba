"""Hard links to each training's checkpoints, which survive when those are replaced.

Trainings may share a folder, and a script reads `best.pth` after each. A state also refers
to the weights in such a checkpoint, so that they are written once.
"""

import contextlib
import os
import shutil
import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from bridge.base.files import replacing, reporting_write_errors
from bridge.base.secrets import digest
from bridge.errors import StorageError
from bridge.runtime.checkpoints.allowlist import load_plain
from bridge.runtime.checkpoints.linking import link_or_copy
from bridge.runtime.continuing.manifest import AFRESH

_BYTES_WORTH_SHARING = 2**20


def digest_of(path: Path) -> str | None:
    """Digest a JSON file, or a zip archive by its stored CRCs. None if it cannot be read."""
    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile):
        if path.suffix == ".json" or (not path.suffix and not zipfile.is_zipfile(path)):
            return digest(path.read_text("utf-8"))
        with zipfile.ZipFile(path) as archive:
            return digest(
                str([(entry.filename, entry.CRC, entry.file_size) for entry in archive.infolist()])
            )
    return None


class KeptFiles:
    """An argument `files` maps paths, relative to `root`, to the digests of their content."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = folder, root

    def link(self, files: Mapping[str, str]) -> None:
        """Link each file, and again once it is replaced by an equal one, to save disk space.

        `last` comes first, since a script may write to `best` in place.
        """
        for name in sorted(files, key=lambda file: "last" not in Path(file).name):
            kept, new = self._folder / files[name], self._folder / "new"
            with contextlib.suppress(OSError):  # without hard links, `copy` serves when it must
                is_linked = kept.exists() and kept.stat().st_nlink > 1
                if not is_linked and digest_of(self._root / name) == files[name]:
                    self._folder.mkdir(exist_ok=True)
                    new.unlink(missing_ok=True)
                    os.link(self._root / name, new)
                    new.replace(kept)

    def copy(self, name: str, content: str) -> None:
        """Keep a file that another training is about to replace."""
        if not (self._folder / content).exists() and digest_of(self._root / name) == content:
            with reporting_write_errors(self._folder):
                link_or_copy(self._root / name, self._folder / content)

    def put_back(self, files: Mapping[str, str]) -> None:
        """Restore missing or changed files, as copies, so that no two share an inode."""
        missing = [
            name for name, content in files.items() if digest_of(self._root / name) != content
        ]
        whole = [name for name in missing if digest_of(self._folder / files[name]) == files[name]]
        for name in whole:
            with (
                (self._folder / files[name]).open("rb") as kept,
                replacing(self._root / name) as new,
            ):
                shutil.copyfileobj(kept, new)

    def prune(self, wanted: Collection[str]) -> None:
        for path in self._folder.glob("*"):
            if path.name not in wanted:
                with contextlib.suppress(OSError):
                    path.unlink()

    def share(self, tensors: list[Any], contents: Collection[str]) -> str | None:
        """Put an index in place of each tensor that the largest of these files holds, bit for bit.

        Returns that file's digest.
        """
        paths = [file for file in map(self._folder.joinpath, contents) if file.exists()]
        path = max(paths, key=os.path.getsize, default=None)
        if path is None or path.stat().st_size < _BYTES_WORTH_SHARING:
            return None
        try:
            held = list(_tensors_in(load_plain(path, mmap=True)))
        except Exception:  # it holds objects of the user's
            return None
        places = {
            _lookup_key(tensor): index for index, tensor in enumerate(held) if _is_dense(tensor)
        }
        for position, tensor in enumerate(tensors):
            index = places.get(_lookup_key(tensor)) if _is_dense(tensor) else None
            if index is not None and _have_equal_bits(tensor, held[index]):
                tensors[position] = index
        return path.name if any(isinstance(tensor, int) for tensor in tensors) else None

    def fill_in(self, tensors: list[Any], content: str) -> None:
        path = self._folder / content
        if digest_of(path) != content:
            problem = "holds the weights of the run, and has been deleted or overwritten in place"
            raise StorageError(problem, where=path, fix=AFRESH)
        held = list(_tensors_in(load_plain(path)))
        # Equal tensors have one index, and must not become one tensor.
        tensors[:] = [
            held[tensor].clone() if isinstance(tensor, int) else tensor for tensor in tensors
        ]


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value.detach()
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(member)


def _is_dense(tensor: torch.Tensor) -> bool:
    is_plain = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta)
    return is_plain and tensor.numel() > 1


def _lookup_key(tensor: torch.Tensor) -> tuple[Any, ...]:
    flat = tensor.flatten()
    return tensor.shape, tensor.stride(), tensor.dtype, str(flat[:: len(flat) // 16 + 1].tolist())


def _have_equal_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    """As numbers, 0.0 would equal -0.0."""
    kind = {1: torch.uint8, 2: torch.int16}.get(one.element_size(), torch.int32)
    return torch.equal(*(tensor.flatten().contiguous().cpu().view(kind) for tensor in (one, other)))
