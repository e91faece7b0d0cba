"""The layers, models and optimizers that look their parts up in the registry of 21.x."""

from functools import wraps
from typing import Any

from bridge.contrib.layers import lookup, pooling
from bridge.contrib.models import hydra, sequential
from bridge.generations.common.vision import classification
from bridge.generations.runners import lookahead
from bridge.generations.v21.registry import REGISTRY


class _FindsRegistered(lookup.FindsModules):
    @classmethod
    def _module_named(cls, name: str) -> Any:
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


class SequentialNet(_FindsRegistered, sequential.SequentialNet):
    """A layer, a norm, a dropout and an activation between each two sizes of `hiddens`."""


class Hydra(hydra.Hydra):
    """One encoder with a tree of heads."""

    _net_type = SequentialNet


@wraps(sequential.linear_net_arguments, assigned=["__doc__"])
def get_linear_net(*args: Any, **kwargs: Any) -> SequentialNet:
    return SequentialNet(**sequential.linear_net_arguments(*args, **kwargs))


@wraps(sequential.convolution_net_arguments, assigned=["__doc__"])
def get_convolution_net(*args: Any, **kwargs: Any) -> SequentialNet:
    return SequentialNet(**sequential.convolution_net_arguments(*args, **kwargs))


class Lookahead(lookahead.Lookahead):
    """Every `k` steps of `optimizer`, slow weights move `alpha` of the way and replace the fast."""

    @classmethod
    def _registry(cls) -> Any:
        return REGISTRY
