"""The layers and optimizers that look their parts up in the registry of 22.x."""

from typing import Any

from torch import nn

from bridge.contrib.layers import lookup, pooling
from bridge.generations.common.vision import classification
from bridge.generations.runners import lookahead
from bridge.generations.v22.registry import REGISTRY


class _FindsRegistered(lookup.FindsModules):
    @classmethod
    def _module_named(cls, name: str) -> Any:
        # The registry starts empty, so it does not know even the default, `Sigmoid`.
        known = getattr(nn, name, classification.POOLINGS.get(name))
        if known is not None and name not in REGISTRY.all():
            return known
        return REGISTRY.get(name)


class GlobalAttnPool2d(_FindsRegistered, pooling.GlobalAttnPool2d):
    """The sum of the pixels, each with a learned weight."""


class GlobalAvgAttnPool2d(_FindsRegistered, pooling.GlobalAvgAttnPool2d):
    """The means, then the weighted sums."""


class GlobalMaxAttnPool2d(_FindsRegistered, pooling.GlobalMaxAttnPool2d):
    """The maxima, then the weighted sums."""


class GlobalConcatAttnPool2d(_FindsRegistered, pooling.GlobalConcatAttnPool2d):
    """The means, the maxima, then the weighted sums."""


class ResnetEncoder(_FindsRegistered, classification.ResnetEncoder):
    """A ResNet and a pooling, which give a row of features."""


class Lookahead(lookahead.Lookahead):
    """Every `k` steps of `optimizer`, slow weights move `alpha` of the way and replace the fast."""

    @classmethod
    def _registry(cls) -> Any:
        return REGISTRY
