"""Conversions between images and tensors, as steps of an albumentations pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bridge.base.extras import MissingExtraError, require
from bridge.utils.images import tensor_to_ndimage

try:
    _BasicTransform: Any = require("albumentations").BasicTransform
except MissingExtraError:  # the names still import, and say what is missing when they are used
    _BasicTransform = object


class _Conversion(_BasicTransform):
    def __init__(self, move_channels_dim: bool, always_apply: bool, p: float) -> None:
        if _BasicTransform is not object:
            super().__init__(p=1.0 if always_apply else p)  # 2.0 has no `always_apply`
        self.move_channels_dim = move_channels_dim

    def __call__(self, *args: Any, **data: Any) -> Any:
        require("albumentations", type(self).__name__)
        return super().__call__(*args, **data)


class ImageToTensor(_Conversion):
    """Makes tensors of the image, unscaled, and of the mask, as floats."""

    def __init__(
        self, move_channels_dim: bool = True, always_apply: bool = False, p: float = 1.0
    ) -> None:
        super().__init__(move_channels_dim, always_apply, p)

    @property
    def targets(self) -> dict[str, Any]:
        return {"image": self.apply, "mask": self.apply_to_mask}

    def apply(self, img: np.ndarray, **params: Any) -> torch.Tensor:
        if self.move_channels_dim:
            img = np.atleast_3d(img).transpose(2, 0, 1)
        return torch.from_numpy(img.copy() if min(img.strides) < 0 else img)

    def apply_to_mask(self, mask: np.ndarray, **params: Any) -> torch.Tensor:
        return ImageToTensor.apply(self, mask.astype(np.float32))

    def get_transform_init_args_names(self) -> tuple[str, ...]:
        return ("move_channels_dim",)


class TensorToImage(_Conversion):
    """Applies `tensor_to_ndimage` to the image."""

    def __init__(
        self,
        denormalize: bool = False,
        move_channels_dim: bool = True,
        always_apply: bool = False,
        p: float = 1.0,
    ) -> None:
        super().__init__(move_channels_dim, always_apply, p)
        self.denormalize = denormalize

    @property
    def targets(self) -> dict[str, Callable[..., Any]]:
        return {"image": self.apply}

    def apply(self, img: torch.Tensor, **params: Any) -> np.ndarray:
        image = img[None] if img.ndim == 2 else img
        return tensor_to_ndimage(image, self.denormalize, move_channels_dim=self.move_channels_dim)

    def get_transform_init_args_names(self) -> tuple[str, ...]:
        return ("denormalize", "move_channels_dim")
