"""Restores what Catalyst used of pandas and scikit-image, and they have since removed."""

import numpy as np
import pandas as pd
import skimage.color

_rgb2gray, _array_split = skimage.color.rgb2gray, np.array_split


def array_split(items, count):
    if not isinstance(items, pd.DataFrame):
        return _array_split(items, count)
    return [items.iloc[rows].copy() for rows in _array_split(np.arange(len(items)), count)]


skimage.color.rgb2gray = lambda image: image if image.ndim == 2 else _rgb2gray(image[..., :3])
np.array_split = array_split
pd.DataFrame.append = lambda self, other, **options: pd.concat([self, other], **options)
