"""Images in 19.x."""

from typing import Any

import numpy as np

from bridge.utils import images
from bridge.utils.extras import require


def imread(
    uri: Any, grayscale: bool = False, expand_dims: bool = True, rootpath: Any = None, **kwargs: Any
) -> np.ndarray:
    """An image with the file's own channels. `grayscale` turns colour into floats from 0 to 1."""
    path = images.locate(uri, rootpath)
    image = images.decode(path, **kwargs)
    if not kwargs.keys() & {"mode", "pilmode"}:
        image = images.without_grey_palette(image, path)
    if grayscale and image.ndim == 3:
        image = require("skimage.color", "grayscale=True").rgb2gray(image[..., :3])
    return images.with_channels(image) if expand_dims else image
