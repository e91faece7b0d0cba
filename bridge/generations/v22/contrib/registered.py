"""The layers and optimizers that look their parts up in the registry of 22.x."""

from typing import Any

from torch import nn
from torch.optim.optimizer import ParamsT

from bridge.compat import v22
from bridge.contrib.layers import lookup, pooling
from bridge.contrib.optimizers import lookahead
from bridge.errors import UsageError


class _FindsRegistered(lookup.FindsModules):
    @classmethod
    def _module_named(cls, name: str) -> Any:
        # The registry starts empty, so it does not know even the default, `Sigmoid`.
        if hasattr(nn, name) and name not in v22.registry.REGISTRY.all():
            return getattr(nn, name)
        return v22.registry.REGISTRY.get(name)


class GlobalAttnPool2d(_FindsRegistered, pooling.GlobalAttnPool2d):
    """The sum of the pixels, each with a learned weight."""


class GlobalAvgAttnPool2d(_FindsRegistered, pooling.GlobalAvgAttnPool2d):
    """The means, then the weighted sums."""


class GlobalMaxAttnPool2d(_FindsRegistered, pooling.GlobalMaxAttnPool2d):
    """The maxima, then the weighted sums."""


class GlobalConcatAttnPool2d(_FindsRegistered, pooling.GlobalConcatAttnPool2d):
    """The means, the maxima, then the weighted sums."""


class Lookahead(lookahead.Lookahead):
    """Every `k` steps of `optimizer`, slow weights move `alpha` of the way and replace the fast."""

    @classmethod
    def _registry(cls) -> Any:
        return v22.registry.REGISTRY

    @classmethod
    def get_from_params(
        cls, params: ParamsT | None = None, base_optimizer_params: Any = None, **kwargs: Any
    ) -> "Lookahead":
        """Build it from a config: around `optimizer`, or what `base_optimizer_params` describes."""
        if "optimizer" in kwargs:
            return cls(**kwargs)
        if params is None or not base_optimizer_params:
            raise UsageError(
                "Lookahead has no optimizer to wrap",
                fix="add `optimizer: {_target_: torch.optim.Adam, params: ...}` or the like",
            )
        inner = cls._registry().get_from_params(params=params, **base_optimizer_params)
        return cls(inner, **kwargs)
