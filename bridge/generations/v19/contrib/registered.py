"""The layers, models and optimizers that look their parts up in the registries of 19.x."""

from functools import wraps
from typing import Any

from bridge.contrib.layers import lookup, pooling
from bridge.contrib.models import flows, sequential
from bridge.generations.common.vision import classification
from bridge.generations.experiments import lookahead
from bridge.generations.v19.registry import MODULES, OPTIMIZERS


class FindsRegistered(lookup.FindsModules):
    """Takes the names in `MODULES`."""

    @classmethod
    def _module_named(cls, name: str) -> Any:
        return MODULES.get(name)


class GlobalAttnPool2d(FindsRegistered, pooling.GlobalAttnPool2d):
    """The sum of the pixels, each with a learned weight."""


class GlobalAvgAttnPool2d(FindsRegistered, pooling.GlobalAvgAttnPool2d):
    """The means, then the weighted sums."""


class GlobalMaxAttnPool2d(FindsRegistered, pooling.GlobalMaxAttnPool2d):
    """The maxima, then the weighted sums."""


class GlobalConcatAttnPool2d(FindsRegistered, pooling.GlobalConcatAttnPool2d):
    """The means, the maxima, then the weighted sums."""


class SquashingLayer(FindsRegistered, flows.SquashingLayer):
    """Bounds an action by a tanh or a sigmoid."""


class CouplingLayer(FindsRegistered, flows.CouplingLayer):
    """Scales and shifts one half of an action, given the other."""


class ResnetEncoder(FindsRegistered, classification.Resnet34Encoder):
    """A ResNet and a pooling, which give a row of features."""


class SequentialNet(FindsRegistered, sequential.SequentialNet):
    """A layer, a norm, a dropout and an activation between each two sizes of `hiddens`."""


@wraps(sequential.linear_net_arguments, assigned=["__doc__"])
def get_linear_net(*args: Any, **kwargs: Any) -> SequentialNet:
    return SequentialNet(**sequential.linear_net_arguments(*args, **kwargs))


@wraps(sequential.convolution_net_arguments, assigned=["__doc__"])
def get_convolution_net(*args: Any, **kwargs: Any) -> SequentialNet:
    return SequentialNet(**sequential.convolution_net_arguments(*args, **kwargs))


class Lookahead(lookahead.Lookahead):
    """Every `k` steps of `optimizer`, slow weights move `alpha` of the way and replace the fast."""

    @classmethod
    def _optimizers(cls) -> Any:
        return OPTIMIZERS
