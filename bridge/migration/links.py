"""What of the old project's data may be linked. A write through a link would change it."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bridge.migration.code.data import LARGEST_COPY
from bridge.verification.accesses import Accesses

_FEW_FILES = 200
_RESULT_SUFFIXES = (".pth", ".pt", ".ckpt", ".onnx", ".safetensors", ".log")


@dataclass
class Placement:
    """By their paths in the new project."""

    links: dict[str, Path] = field(default_factory=dict)
    copies: dict[str, Path] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    undecided: dict[str, Path] = field(default_factory=dict)
    """Too large to copy, and not known to be safe to link."""


def place_data(named: Mapping[str, Path], accesses: Accesses) -> Placement:
    placement = Placement()
    for place, path in named.items():
        _place(place, path, accesses, placement, is_one_of_many=False)
    return placement


def _place(place: str, path: Path, seen: Accesses, to: Placement, is_one_of_many: bool) -> None:
    real = Path(os.path.realpath(path))
    is_read, is_written = real in seen.read, real in seen.written
    is_input, may_be_written = is_read or is_one_of_many, path.name in seen.may_be_written
    is_only_read = is_read and seen.is_whole
    if path.is_dir() and not path.absolute().parent.resolve().is_relative_to(real):
        if is_written or may_be_written or not (is_input or _holds_many(path)):
            to.folders.append(place)
            children = sorted(path.iterdir())
            for child in children:
                _place(f"{place}/{child.name}", child, seen, to, len(children) > _FEW_FILES)
            return
    elif not path.is_file():  # a dangling link, a loop or a socket
        return
    elif is_written and not is_read:
        to.folders.append(os.path.dirname(place))
        return
    elif is_written or may_be_written or _is_better_copied(path, is_only_read, is_one_of_many):
        to.copies[place] = path
        return
    (to.links if is_read or seen.is_whole else to.undecided)[place] = path


def _is_better_copied(file: Path, is_only_read: bool, is_one_of_many: bool) -> bool:
    """A longer run may yet write what looks like a result."""
    is_small = file.stat().st_size <= LARGEST_COPY
    return not is_one_of_many and (
        is_small or (file.suffix in _RESULT_SUFFIXES and not is_only_read)
    )


def _holds_many(folder: Path) -> bool:
    files = (name for _, _, names in os.walk(folder) for name in names)
    return next(itertools.islice(files, _FEW_FILES, None), None) is not None
