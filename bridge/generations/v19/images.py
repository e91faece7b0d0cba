"""Images in 19.x."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.utils import images as pictures


def imread(
    uri: Any, grayscale: bool = False, expand_dims: bool = True, rootpath: Any = None, **kwargs: Any
) -> np.ndarray:
    """An image with the file's own channels. `grayscale` turns colour into floats from 0 to 1."""
    path = pictures.locate(uri, rootpath)
    image = pictures.decode(path, **kwargs)
    if not kwargs.keys() & {"mode", "pilmode"}:
        image = pictures.without_grey_palette(image, path)
    if grayscale and image.ndim == 3:
        image = require("skimage.color", "grayscale=True").rgb2gray(image[..., :3])
    return pictures.with_channels(image) if expand_dims else image


def tensor_to_ndimage(
    images: Any,
    mean: Sequence[float] = pictures.IMAGENET_MEAN,
    std: Sequence[float] = pictures.IMAGENET_STD,
    dtype: Any = np.float32,
) -> np.ndarray:
    return pictures.tensor_to_ndimage(images, mean=mean, std=std, dtype=dtype)


def _overlay(image: np.ndarray, masks: Iterable[np.ndarray], background: int) -> np.ndarray:
    regions = pictures.numbered_regions(image, masks, threshold=0).astype(int)
    colours = require("skimage.color", "an overlay").label2rgb(regions, image, bg_label=background)
    return (colours * 255).round().astype(np.uint8)


def binary_mask_to_overlay_image(image: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
    """The image in grey, tinted where a mask is set."""
    return _overlay(image, masks, background=0)


def overlay_with_tinted_background(image: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
    return _overlay(image, masks, background=-1)
