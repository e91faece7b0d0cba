"""Transforms of one sample."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def identity(value: Any) -> Any:
    """Return the value. Unlike a lambda, this can be pickled for a loader's workers."""
    return value


def image_to_tensor(pic: np.ndarray) -> Tensor:
    """Move an image's channels first. Bytes become floats from 0 to 1; other types are kept."""
    if not isinstance(pic, np.ndarray):
        raise TypeError(f"the image must be a NumPy array, not {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"the image must have 2 or 3 axes, but has the shape {pic.shape}")
    is_flipped = min(pic.strides) < 0
    channels = torch.from_numpy(np.atleast_3d(pic.copy() if is_flipped else pic)).permute(2, 0, 1)
    return channels.float() / 255 if pic.dtype == np.uint8 else channels


def normalize_image(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """Return `(tensor - mean) / std`, with one mean and deviation for each channel."""
    if not isinstance(tensor, Tensor) or tensor.ndim != 3:
        raise TypeError("the image must be a tensor of channels x height x width")
    shift, scale = (
        torch.as_tensor(values, dtype=tensor.dtype).to(tensor.device) for values in (mean, std)
    )
    result = tensor if inplace else tensor.clone()
    return result.sub_(shift.reshape(-1, 1, 1)).div_(scale.reshape(-1, 1, 1))


class Compose:
    """Applies transforms in order."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, x: Any) -> Any:
        for transform in self.transforms:
            x = transform(x)
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.transforms)})"


class ImageToTensor:
    """`image_to_tensor` as a transform."""

    def __call__(self, pic: np.ndarray) -> Tensor:
        return image_to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class NormalizeImage:
    """`normalize_image` as a transform."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        self.mean = mean
        self.std = std
        self.inplace = inplace

    def __call__(self, tensor: Tensor) -> Tensor:
        return normalize_image(tensor, self.mean, self.std, self.inplace)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mean={self.mean}, std={self.std})"
