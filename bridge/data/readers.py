"""Readers, which turn a row of annotations into the values of a sample."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.data.transforms import identity
from bridge.utils import images
from bridge.utils.arrays import check_smoothing, get_one_hot

Reader = Callable[[Any], dict[Any, Any]]


class IReader:
    """Reads `input_key` of a row, and gives a dict with `output_key`."""

    def __init__(self, input_key: Any, output_key: Any) -> None:
        self.input_key = input_key
        self.output_key = output_key

    def __call__(self, element: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`")


class ScalarReader(IReader):
    """Reads a number, or with `one_hot_classes` a class as a one-hot row."""

    def __init__(
        self,
        input_key: str,
        output_key: str | None = None,
        dtype: Callable[[Any], Any] = np.float32,
        default_value: float | None = None,
        one_hot_classes: int | None = None,
        smoothing: float | None = None,
    ) -> None:
        super().__init__(input_key, output_key or input_key)
        if one_hot_classes is not None:
            check_smoothing(smoothing)
        self.dtype = dtype
        self.default_value = default_value
        self.one_hot_classes = one_hot_classes
        self.smoothing = smoothing

    def __call__(self, element: Any) -> dict[str, Any]:
        value = self.dtype(element.get(self.input_key, self.default_value))
        if self.one_hot_classes is None:
            return {self.output_key: value}
        return {self.output_key: get_one_hot(value, self.one_hot_classes, self.smoothing)}


class LambdaReader(IReader):
    """Applies a function to `input_key`, or the row.

    Only with `output_key` does it return a dict.
    """

    def __init__(
        self,
        input_key: str | None,
        output_key: str | None = None,
        lambda_fn: Callable[..., Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_key, output_key)
        function: Callable[..., Any] = lambda_fn or identity
        self.lambda_fn = functools.partial(function, **kwargs)

    def __call__(self, element: Any) -> Any:
        value = self.lambda_fn(element if self.input_key is None else element[self.input_key])
        return value if self.output_key is None else {self.output_key: value}


class ImageReader(IReader):
    """Reads the image that a row names."""

    def __init__(
        self,
        input_key: str,
        output_key: str | None = None,
        rootpath: str | None = None,
        grayscale: bool = False,
    ) -> None:
        super().__init__(input_key, output_key or input_key)
        self.rootpath = rootpath
        self.grayscale = grayscale

    def __call__(self, element: Any) -> dict[str, Any]:
        path = str(element[self.input_key])
        return {self.output_key: images.imread(path, self.grayscale, rootpath=self.rootpath)}


class MaskReader(IReader):
    """Reads the mask that a row names, with a channel for each page of the file."""

    def __init__(
        self,
        input_key: str,
        output_key: str | None = None,
        rootpath: str | None = None,
        clip_range: Sequence[float] | None = (0, 1),
    ) -> None:
        super().__init__(input_key, output_key or input_key)
        self.rootpath = rootpath
        self.clip = clip_range

    def __call__(self, element: Any) -> dict[str, Any]:
        path = str(element[self.input_key])
        return {self.output_key: images.mimread(path, self.clip, rootpath=self.rootpath)}


class NiftiReader(IReader):
    """Reads the volume at the path that a row names, or else at that path under `rootpath`."""

    def __init__(
        self, input_key: str, output_key: str | None = None, rootpath: str | None = None
    ) -> None:
        super().__init__(input_key, output_key or input_key)
        self.rootpath = rootpath

    def __call__(self, element: Any) -> dict[str, Any]:
        name = str(element[self.input_key])
        path = name if os.path.exists(name) else images.locate(name, self.rootpath)
        return {self.output_key: require("nibabel", "NiftiReader").load(path).get_fdata()}


def read_all(readers: Sequence[Reader], row: Any) -> dict[Any, Any]:
    """Merge the readers' results for a row into one dict. Later readers win."""
    return {key: value for reader in readers for key, value in reader(row).items()}


class ReaderCompose:
    """Combines several readers into one."""

    def __init__(self, transforms: Sequence[Reader]) -> None:
        self.transforms = transforms

    def __call__(self, element: Any) -> dict[Any, Any]:
        return read_all(self.transforms, element)
