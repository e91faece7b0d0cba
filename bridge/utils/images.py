"""Reading, writing and converting images."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from bridge.base.extras import require
from bridge.errors import UsageError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_JPEG = (".jpg", ".jpeg")
_TIFF = (".tif", ".tiff")
_EXTENSIONS = (*_JPEG, *_TIFF, ".bmp", ".png")


def imageio() -> Any:
    return require("imageio.v2", "reading and writing images")


def _extension(uri: Any) -> str:
    return os.path.splitext(uri)[1].lower() if isinstance(uri, str | os.PathLike) else ""


def has_image_extension(uri: Any) -> bool:
    return _extension(uri) in _EXTENSIONS


def locate(uri: Any, rootpath: Any) -> Any:
    """Return `uri` under `rootpath`, unless its text already starts with it."""
    if rootpath is None or str(uri).startswith(str(rootpath)):
        return uri
    return os.path.join(rootpath, uri)


def decode(uri: Any, **options: Any) -> np.ndarray:
    """Read one image. A JPEG is rotated by its EXIF tag, as imageio did in Catalyst's time."""
    if _extension(uri) in _JPEG and "format" not in options:
        options.setdefault("rotate", options.pop("exifrotate", True))
    return np.ascontiguousarray(imageio().imread(uri, **options))


def without_grey_palette(image: np.ndarray, uri: Any) -> np.ndarray:
    """Reduce an image with a grey palette to one channel, as imageio did in Catalyst's time."""
    may_be = _extension(uri) in (".gif", ".png") and image.shape[2:] == (3,) and os.path.isfile(uri)
    if not may_be or (image != image[..., :1]).any():
        return image
    with require("PIL.Image").open(uri) as file:
        return image[..., 0].copy() if file.mode == "P" else image


def with_channels(image: np.ndarray) -> np.ndarray:
    return image[..., None] if image.ndim < 3 else image


def imread(
    uri: Any, grayscale: bool = False, expand_dims: bool = True, rootpath: Any = None, **kwargs: Any
) -> np.ndarray:
    """Read an image as RGB bytes, or with `grayscale` as float32 luma from 0 to 255."""
    path = locate(uri, rootpath)
    if _extension(path) not in _JPEG:
        kwargs.setdefault("format", "pillow")  # the one reader that converts modes
    image = decode(path, mode="RGB", **kwargs)
    if grayscale:
        image = np.array(require("PIL.Image").fromarray(image).convert("F"))
    return with_channels(image) if expand_dims else image


def mimread(
    uri: Any,
    clip_range: Sequence[float] | None = None,
    expand_dims: bool = True,
    rootpath: Any = None,
    **kwargs: Any,
) -> np.ndarray:
    """Read a file's pages, stacked as channels, so that there are always three axes."""
    path = locate(uri, rootpath)
    pages = np.dstack(
        [without_grey_palette(page, path) for page in imageio().mimread(path, **kwargs)]
    )
    return pages if clip_range is None else pages.clip(clip_range[0], clip_range[1])


def imwrite(*args: Any, **kwargs: Any) -> Any:
    """Call imageio's `imwrite(uri, im)`."""
    return imageio().imwrite(*args, **kwargs)


def mimwrite_with_meta(uri: Any, ims: Iterable[np.ndarray], meta: Any, **kwargs: Any) -> None:
    """Write images as the pages of one file."""
    if _extension(uri) in _TIFF:
        kwargs.setdefault("format", "TIFF")  # imageio's newer writer takes no metadata
    with imageio().get_writer(uri, mode="I", **kwargs) as writer:
        for page in ims:
            writer.append_data(page, meta)


def tensor_from_rgb_image(image: np.ndarray) -> torch.Tensor:
    """Move the channels from last to first, without scaling."""
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(image, -1, 0)))


def tensor_to_ndimage(
    images: torch.Tensor,
    denormalize: bool = True,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    move_channels_dim: bool = True,
    dtype: Any = np.float32,
) -> np.ndarray:
    """Undo the normalisation of an image or a batch, and put the channels last."""
    if dtype not in (np.float32, np.uint8):
        raise UsageError(f"dtype must be np.float32 or np.uint8, not {dtype}")
    pixels = images.detach().cpu().movedim(-3, -1)
    if denormalize:
        pixels = pixels * pixels.new_tensor(std) + pixels.new_tensor(mean)
    restored = (pixels if move_channels_dim else pixels.movedim(-1, -3)).clamp(0, 1).numpy()
    return (restored * 255).round().astype(np.uint8) if dtype == np.uint8 else restored


def numbered_regions(image: np.ndarray, masks: Iterable[np.ndarray], threshold: float) -> Any:
    """Return for each pixel, the number of the last mask above the threshold there, or 0."""
    regions = np.zeros(image.shape[:2], np.uint8)
    for number, mask in enumerate(masks, start=1):
        regions[mask > threshold] = number
    return regions


def mask_to_overlay_image(
    image: np.ndarray, masks: Iterable[np.ndarray], threshold: float = 0, mask_strength: float = 0.5
) -> np.ndarray:
    """Blend a colour for each mask into an image of bytes. Later masks cover earlier ones."""
    regions = numbered_regions(image, masks, threshold)
    colours = require("skimage.color", "mask_to_overlay_image").label2rgb(regions, bg_label=0)
    blend = np.asarray(image) / 255.0 * (1 - mask_strength) + colours * mask_strength
    return np.clip(blend * 255, 0, 255).round().astype(np.uint8)
