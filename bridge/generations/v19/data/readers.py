"""Readers and augmentors in 19.x."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from bridge.data import readers
from bridge.data.readers import IReader
from bridge.data.transforms import identity
from bridge.generations.v19.images import imread
from bridge.utils import images


class ImageReader(IReader):
    """Reads the image that a row names, as RGB."""

    _read = staticmethod(images.imread)

    def __init__(
        self, input_key: str, output_key: str, datapath: str | None = None, grayscale: bool = False
    ) -> None:
        super().__init__(input_key, output_key)
        self.datapath = datapath
        self.grayscale = grayscale

    def __call__(self, row: Any) -> dict[str, Any]:
        path = str(row[self.input_key])
        return {self.output_key: self._read(path, self.grayscale, rootpath=self.datapath)}


class OwnChannelsImageReader(ImageReader):
    """Reads the image that a row names, with the file's own channels."""

    _read = staticmethod(imread)


class UnlabelledScalarReader(readers.ScalarReader):
    """Leaves a negative class, which marks a row without a label, as the number that it is."""

    def __call__(self, element: Any) -> dict[str, Any]:
        value = self.dtype(element.get(self.input_key, self.default_value))
        if self.one_hot_classes is None or value is None or value < 0:
            return {self.output_key: value}
        return super().__call__(element)


class MaskReader(IReader):
    """Reads the mask that a row names as zeros and ones, with a channel for each page."""

    def __init__(self, input_key: str, output_key: str, datapath: str | None = None) -> None:
        super().__init__(input_key, output_key)
        self.datapath = datapath

    def __call__(self, row: Any) -> dict[str, Any]:
        path = str(row[self.input_key])
        return {self.output_key: images.mimread(path, (0, 1), rootpath=self.datapath)}


class LambdaReader(IReader):
    """Applies a function to one value of a row."""

    def __init__(
        self,
        input_key: str,
        output_key: str,
        encode_fn: Callable[..., Any] = identity,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_key, output_key)
        self.encode_fn = functools.partial(encode_fn, **kwargs)

    def __call__(self, row: Any) -> dict[str, Any]:
        return {self.output_key: self.encode_fn(row[self.input_key])}


class Augmentor:
    """Replaces one value of a sample, in place, by its augmented form."""

    def __init__(
        self,
        dict_key: str,
        augment_fn: Callable[..., Any],
        default_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self.dict_key = dict_key
        self.augment_fn = augment_fn
        self.default_kwargs = default_kwargs or {}

    def __call__(self, dict_: dict[str, Any]) -> dict[str, Any]:
        dict_[self.dict_key] = self.augment_fn(dict_[self.dict_key], **self.default_kwargs)
        return dict_
