"""Telling which epoch a model or a checkpoint holds, whatever its layout, by a few weights."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bridge.runtime.continuing.manifest import FOLDER
from bridge.verification.trace import Origin

MOST_WEIGHTS = 8
"""Of a training. Several, since a script may go on with only a part of its model."""

_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".tar")
_STEPWISE_PREFIX = "ckpt-"
_VALUES, _NOISE, _DEEPEST = 64, 0.01, 4


class Origins:
    """`written` holds the paths that the project has changed, and grows as it runs."""

    def __init__(self, written: Collection[str]) -> None:
        self._written = written
        self._origins: dict[tuple[float, ...], Origin] = {}
        self._shapes: set[torch.Size] = set()
        self._files: dict[tuple[int, ...], Origin | None] = {}

    def note(self, weights: Iterable[torch.Tensor], origin: Origin) -> None:
        """Values that have not changed keep their earlier epoch."""
        for weight in filter(_is_plain, weights):
            self._shapes.add(weight.shape)
            self._origins.setdefault(tuple(first_values(weight).tolist()), origin)

    def mark(self, unmarked: Mapping[torch.Tensor, torch.Tensor], origin: Origin) -> None:
        """Make weights that are held still tell this epoch, by noise on their first values."""
        draws = torch.Generator().manual_seed(origin[0] * 2**16 + origin[1])
        noise = _NOISE * torch.randn(_VALUES, generator=draws, device="cpu", dtype=torch.float32)
        for weight, first in unmarked.items():
            values = weight.detach().flatten().clone()
            values[: len(first)] = first + noise[: len(first)].to(first)
            weight.data.copy_(values.reshape(weight.shape))
        self.note(unmarked, origin)

    def origin_of(self, holder: Any) -> Origin | None:
        """The latest that a module or a loaded checkpoint holds; a frozen part has an earlier."""
        telling = (tensor for tensor in _tensors(holder) if tensor.shape in self._shapes)
        found = (self._origins.get(tuple(first_values(tensor).tolist())) for tensor in telling)
        return max(filter(None, found), default=None)

    def on_disk(self, stage: int) -> dict[str, int]:
        """The files that hold an epoch of this stage."""
        paths = filter(_may_be_checkpoint, list(self._written))
        origins = {path: self._origin_in(path) for path in paths}
        return {
            path: origin[1] for path, origin in origins.items() if origin and origin[0] == stage
        }

    def _origin_in(self, path: str) -> Origin | None:
        status = os.stat(path)
        if (version := (status.st_ino, status.st_size, status.st_ctime_ns)) not in self._files:
            try:
                content = torch.load(path, "cpu", weights_only=False, mmap=True)  # just written
            except Exception:  # it is no checkpoint
                content = None
            self._files[version] = self.origin_of(content)
        return self._files[version]


def first_values(weight: torch.Tensor) -> torch.Tensor:
    return weight.detach().flatten()[:_VALUES].clone()


def _may_be_checkpoint(path: str) -> bool:
    is_named = path.endswith(_SUFFIXES) or os.path.basename(path).startswith(_STEPWISE_PREFIX)
    return is_named and FOLDER not in Path(path).parts[-3:] and os.path.isfile(path)


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not nn.parameter.is_lazy(tensor)
    return is_dense and tensor.is_floating_point() and not tensor.is_meta


def _tensors(holder: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    if isinstance(holder, nn.Module):
        yield from filter(_is_plain, holder.parameters())
    elif isinstance(holder, torch.Tensor):
        yield from filter(_is_plain, [holder])
    elif isinstance(holder, Mapping | list | tuple) and depth < _DEEPEST:
        for item in holder.values() if isinstance(holder, Mapping) else holder:
            yield from _tensors(item, depth + 1)
