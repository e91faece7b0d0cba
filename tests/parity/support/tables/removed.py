"""Gives a real release what it used of Python and of libraries that have since removed it."""

import random
import sys

import imageio
import imageio.v2
import numpy as np
import pandas as pd
import skimage.color
import torch

_sample, _rgb2gray, _array_split = random.sample, skimage.color.rgb2gray, np.array_split
_label2rgb = skimage.color.label2rgb


def array_split(items, count):
    if not isinstance(items, pd.DataFrame):
        return _array_split(items, count)
    return [items.iloc[rows].copy() for rows in _array_split(np.arange(len(items)), count)]


def label2rgb(label, image=None, bg_label=-1):
    return _label2rgb(label.astype(int), image, bg_label=bg_label)


def imread(uri, **options):
    return imageio.v2.imread(uri, "PNG-PIL" if uri.endswith("png") else "JPEG-PIL", **options)


torch._six = sys.modules["torch._six"]
random.sample = lambda population, k: _sample(tuple(population), k)
imageio.imread = imread
skimage.color.rgb2gray = lambda image: image if image.ndim == 2 else _rgb2gray(image[..., :3])
skimage.color.label2rgb = label2rgb
np.array_split = array_split
pd.DataFrame.append = lambda self, other, **options: pd.concat([self, other], **options)
