"""Telling which epoch a checkpoint holds, whatever its layout, by a mark in its weights."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bridge.runtime.continuing.manifest import FOLDER

_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".tar")
_MARKED_VALUES, _NOISE, _DEEPEST = 64, 0.01, 4

Origin = tuple[int, int]
"""A stage and an epoch, from 1."""


class Watermarks:
    """`written` holds the paths that the project has changed, and grows as it runs."""

    def __init__(self, written: Collection[str]) -> None:
        self._written = written
        self._origins: dict[tuple[float, ...], Origin] = {}
        self._files: dict[tuple[int, ...], Origin | None] = {}

    def mark(self, weight: torch.Tensor, unmarked: torch.Tensor, origin: Origin) -> None:
        draws = torch.Generator().manual_seed(len(self._origins))
        values = unmarked.flatten().clone()
        noise = torch.randn(min(len(values), _MARKED_VALUES), generator=draws, device="cpu")
        values[: len(noise)] += _NOISE * noise.to(values)
        weight.data.copy_(values.reshape(weight.shape))
        self._origins[_key(weight)] = origin

    def origin_of(self, holder: Any) -> Origin | None:
        """The stage and epoch of a module's weights, or of a loaded checkpoint's."""
        return next(
            filter(None, (self._origins.get(_key(tensor)) for tensor in _tensors(holder))), None
        )

    def on_disk(self, stage: int) -> dict[str, int]:
        """The files that hold an epoch of this stage."""
        named = (path for path in list(self._written) if path.endswith(_SUFFIXES))
        paths = (
            path for path in named if FOLDER not in Path(path).parts[-3:] and os.path.isfile(path)
        )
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


def _key(weight: torch.Tensor) -> tuple[float, ...]:
    return tuple(weight.detach().flatten()[:_MARKED_VALUES].tolist())


def _tensors(holder: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    if isinstance(holder, nn.Module):
        holder = holder.state_dict()
    if isinstance(holder, torch.Tensor):
        is_plain = holder.layout == torch.strided and not nn.parameter.is_lazy(holder)
        if is_plain and holder.is_floating_point():
            yield holder
    elif isinstance(holder, Mapping | list | tuple) and depth < _DEEPEST:
        for item in holder.values() if isinstance(holder, Mapping) else holder:
            yield from _tensors(item, depth + 1)
