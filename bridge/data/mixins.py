"""Pretext tasks: each mixin distorts a sample's image in place, and records how."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.utils.arrays import get_one_hot

_ORIENTATIONS = 8


class RotateMixin:
    """Records the quarter turns, plus 4 for a flip. Its random draws match albumentations'."""

    def __init__(
        self,
        input_key: str = "image",
        output_key: str = "rotation_factor",
        targets_key: str | None = None,
        rotate_probability: float = 1.0,
        hflip_probability: float = 0.5,
        one_hot_classes: int | None = None,
    ) -> None:
        self.input_key = input_key
        self.output_key = output_key
        self.targets_key = targets_key
        self.rotate_probability = rotate_probability
        self.hflip_probability = hflip_probability
        self.one_hot_classes = None if one_hot_classes is None else one_hot_classes * _ORIENTATIONS

    def _joint_targets(self, target: Any, orientation: int) -> dict[str, Any]:
        key, joint = f"class_rotation_{self.targets_key}", target * _ORIENTATIONS + orientation
        if self.one_hot_classes is None:
            return {key: joint}
        return {key: joint, f"{key}_one_hot": get_one_hot(joint, self.one_hot_classes)}

    def __call__(self, dictionary: dict[str, Any]) -> dict[str, Any]:
        turns = random.randint(0, 3) if random.random() < self.rotate_probability else 0
        flips = random.random() < self.hflip_probability
        turned = np.rot90(dictionary[self.input_key], turns)
        dictionary[self.input_key] = np.ascontiguousarray(turned[:, ::-1] if flips else turned)
        dictionary[self.output_key] = orientation = turns + 4 * flips
        if self.targets_key is not None:
            dictionary.update(self._joint_targets(dictionary[self.targets_key], orientation))
        return dictionary


class BlurMixin:
    """Records the kernel size, or 0. As in Catalyst, sizes run from 1 to `blur_max - blur_min`."""

    def __init__(
        self,
        input_key: str = "image",
        output_key: str = "blur_factor",
        blur_min: int = 3,
        blur_max: int = 9,
        blur: Sequence[str] | None = None,
    ) -> None:
        albumentations = require("albumentations", "BlurMixin")
        self.input_key = input_key
        self.output_key = output_key
        self.blur_min = blur_min
        self.blur_max = blur_max
        self.blur = [getattr(albumentations, name)() for name in blur or ["Blur"]]
        self.num_blur = len(self.blur)
        self.num_blur_classes = blur_max - blur_min + 2
        self.blur_probability = (self.num_blur_classes - 1) / self.num_blur_classes

    def __call__(self, dictionary: dict[str, Any]) -> dict[str, Any]:
        size = 0
        if random.random() < self.blur_probability:
            kind = self.blur[np.random.choice(len(self.blur))]
            size = 1 + int(np.random.randint(self.blur_max - self.blur_min))
            dictionary[self.input_key] = kind.apply(dictionary[self.input_key], size)
        dictionary[self.output_key] = size
        return dictionary


class FlareMixin:
    """Records 1 if it added a sun flare, else 0."""

    def __init__(
        self,
        input_key: str = "image",
        output_key: str = "flare_factor",
        sunflare_params: Mapping[str, Any] | None = None,
    ) -> None:
        albumentations = require("albumentations", "FlareMixin")
        self.input_key = input_key
        self.output_key = output_key
        self.sunflare_params = sunflare_params or {}
        self.transform = albumentations.RandomSunFlare(**self.sunflare_params)

    def __call__(self, dictionary: dict[str, Any]) -> dict[str, Any]:
        flare = self.transform
        flares = random.random() < flare.p
        if flares:
            image = dictionary[self.input_key]
            dictionary[self.input_key] = flare.apply(image, **flare.get_params())
        dictionary[self.output_key] = int(flares)
        return dictionary
