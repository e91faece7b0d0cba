"""Gives Catalyst what it used of imageio, scikit-image and torch, and they have since removed."""

import sys

import imageio
import imageio.v2
import skimage.color
import torch

torch._six = sys.modules["torch._six"]
_rgb2gray = skimage.color.rgb2gray
skimage.color.rgb2gray = lambda image: image if image.ndim == 2 else _rgb2gray(image)
imageio.imread = lambda uri, **options: imageio.v2.imread(
    uri, format="PNG-PIL" if uri.endswith("png") else "JPEG-PIL", **options
)
