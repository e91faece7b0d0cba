"""Finds a data class or a helper in whichever module the release kept it."""

import importlib
import re

import catalyst

RELEASE = tuple(int(part) for part in re.findall(r"\d+", catalyst.__version__))


class Homes:
    def __init__(self, modules):
        self.modules = modules.split()

    def __getattr__(self, name):
        for module in self.modules:
            try:
                return getattr(importlib.import_module(f"catalyst.{module}"), name)
            except (ImportError, AttributeError):
                continue
        raise AttributeError(name)


DATA = Homes(
    """
    data data.dataset data.reader data.augmentor data.sampler data.loader data.sampler_inbatch
    contrib.data contrib.data.reader contrib.data.augmentor contrib.data.sampler
    contrib.data.reader_cv contrib.data.cv.reader data.cv.reader data.transforms
    """
)
UTILS = Homes(
    """
    utils contrib.utils utils.misc utils.hash utils.numpy utils.image utils.torch utils.dataset
    utils.pandas utils.parse utils.distributed contrib.utils.image contrib.utils.cv.image
    contrib.utils.cv.tensor contrib.utils.pandas dl.utils dl.utils.trace
    """
)
