"""Weight initialisers, for `module.apply` or for one layer."""

import math
from collections.abc import Callable
from typing import Any

from torch import nn

from bridge.errors import UnsupportedError, UsageError

ACTIVATIONS: dict[Any, str] = {
    None: "sigmoid",
    nn.ELU: "relu",
    nn.LeakyReLU: "leaky_relu",
    nn.ReLU: "relu",
    nn.Sigmoid: "sigmoid",
    nn.Tanh: "tanh",
}
_INITIALISED = (nn.Linear, nn.Conv1d, nn.Conv2d)
_OUTER_BOUND = 3e-3


def _fill_bias(module: Any, value: float) -> None:
    if getattr(module, "bias", None) is not None:
        nn.init.constant_(module.bias, value)


def get_optimal_inner_init(nonlinearity: Any, **kwargs: Any) -> Callable[[nn.Module], None]:
    """Return Xavier's init for sigmoid and tanh, Kaiming's for ReLUs; by name, class or module."""
    kind = type(nonlinearity) if isinstance(nonlinearity, nn.Module) else nonlinearity
    name = str(ACTIVATIONS.get(kind, kind)).lower()
    if name not in ACTIVATIONS.values():
        raise UnsupportedError(
            f"there is no initialiser for the nonlinearity {nonlinearity!r}",
            fix="name sigmoid, tanh, relu or leaky_relu",
        )

    def inner_init(layer: nn.Module) -> None:
        if not isinstance(layer, _INITIALISED):
            return
        if name in ("sigmoid", "tanh"):
            nn.init.xavier_uniform_(layer.weight, **kwargs)
        else:
            nn.init.kaiming_normal_(layer.weight, **{"nonlinearity": name, **kwargs})
        _fill_bias(layer, 0)

    return inner_init


def outer_init(layer: nn.Module) -> None:
    """Start an output layer's weight and bias within 0.003 of zero."""
    if isinstance(layer, _INITIALISED):
        for parameter in (layer.weight, layer.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -_OUTER_BOUND, _OUTER_BOUND)


def constant_init(module: Any, val: float, bias: float = 0) -> None:
    nn.init.constant_(module.weight, val)
    _fill_bias(module, bias)


def uniform_init(module: Any, a: float = 0, b: float = 1, bias: float = 0) -> None:
    nn.init.uniform_(module.weight, a, b)
    _fill_bias(module, bias)


def normal_init(module: Any, mean: float = 0, std: float = 1, bias: float = 0) -> None:
    nn.init.normal_(module.weight, mean, std)
    _fill_bias(module, bias)


def _scheme(family: str, distribution: str) -> Callable[..., Any]:
    if distribution not in ("normal", "uniform"):
        raise UsageError(f"distribution must be 'normal' or 'uniform', not {distribution!r}")
    return getattr(nn.init, f"{family}_{distribution}_")


def xavier_init(
    module: Any, gain: float = 1, bias: float = 0, distribution: str = "normal"
) -> None:
    _scheme("xavier", distribution)(module.weight, gain=gain)
    _fill_bias(module, bias)


def kaiming_init(
    module: Any,
    mode: str = "fan_out",
    nonlinearity: str = "relu",
    bias: float = 0,
    distribution: str = "normal",
) -> None:
    _scheme("kaiming", distribution)(module.weight, mode=mode, nonlinearity=nonlinearity)
    _fill_bias(module, bias)


def bias_init_with_prob(prior_prob: float) -> float:
    """Return the bias whose sigmoid is `prior_prob`."""
    return -math.log((1 - prior_prob) / prior_prob)


def reset_weights_if_possible(module: nn.Module) -> None:
    if reset := getattr(module, "reset_parameters", None):
        reset()
