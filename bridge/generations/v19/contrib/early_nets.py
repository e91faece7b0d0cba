"""The small nets as they were before 19.09.5, with other arguments and initial weights."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from bridge.contrib.models import sequential
from bridge.generations.v19.contrib import registered
from bridge.utils.initialization import get_optimal_inner_init


class _Uninitialised(registered.SequentialNet):
    def _initialise(self, block: nn.Module, activation: nn.Module) -> None:
        """Not block by block, which would draw the random numbers in another order."""


class SequentialNet(_Uninitialised):
    """Blocks that are all alike, initialised together once all are built."""

    def __init__(
        self,
        hiddens: Sequence[int],
        layer_fn: Any = nn.Linear,
        norm_fn: Any = None,
        activation_fn: Any = None,
        bias: bool = True,
        dropout: Any = None,
        layer_order: Sequence[str] | None = None,
        residual: bool | str = False,
    ) -> None:
        if isinstance(dropout, int | float):
            dropout = {"module": nn.Dropout, "p": dropout}
        layer = {"module": layer_fn, "bias": bias}
        residual = "hard" if residual is True else residual
        super().__init__(hiddens, layer, norm_fn, dropout, activation_fn, residual, layer_order)
        self.net.apply(get_optimal_inner_init(self._factory(activation_fn)))


class RectifiedSequentialNet(SequentialNet):
    """The first `SequentialNet`: ReLU by default, and any `residual` wraps every block."""

    def __init__(
        self,
        hiddens: Sequence[int],
        layer_fn: Any = nn.Linear,
        bias: bool = True,
        norm_fn: Any = None,
        activation_fn: Any = nn.ReLU,
        dropout: Any = None,
        layer_order: Sequence[str] | None = None,
        residual: bool = False,
    ) -> None:
        super().__init__(
            hiddens, layer_fn, norm_fn, activation_fn, bias, dropout, layer_order, bool(residual)
        )


class CouplingLayer(registered.CouplingLayer):
    """Scales and shifts one half of an action, given the other."""

    def _net(self, sizes: list[int], layer: Any, bias: bool, activation: Any) -> nn.Module:
        return SequentialNet(sizes, layer, activation_fn=activation, bias=bias)


def get_linear_net(
    in_features: int,
    history_len: int = 1,
    features: Sequence[int] | None = None,
    use_bias: bool = False,
    normalization: Any = None,
    dropout_rate: float | None = None,
    activation: Any = "ReLU",
    residual: bool | str = False,
    layer_order: Sequence[str] | None = None,
) -> nn.Module:
    """A stack of linear layers on `history_len` inputs side by side."""
    hiddens = sequential.linear_net_arguments(in_features, history_len, features)["hiddens"]
    return SequentialNet(
        hiddens, nn.Linear, normalization, activation, use_bias, dropout_rate, layer_order, residual
    )


def get_convolution_net(
    in_channels: int,
    history_len: int = 1,
    channels: Sequence[int] | None = None,
    kernel_sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    groups: Sequence[int] | None = None,
    use_bias: bool = False,
    normalization: Any = None,
    dropout_rate: float | None = None,
    activation: str = "ReLU",
) -> nn.Module:
    """A flat stack of convolutions on `history_len` stacked images."""
    shape = (in_channels, history_len, channels, kernel_sizes, strides, groups, use_bias)
    parts = sequential.convolution_net_arguments(*shape, normalization, dropout_rate, activation)
    layers = [layer for block in _Uninitialised(**parts).net for layer in block.children()]
    return nn.Sequential(*layers).apply(get_optimal_inner_init(layers[-1]))


def get_switched_linear_net(
    in_features: int,
    history_len: int = 1,
    features: Sequence[int] | None = None,
    use_bias: bool = False,
    use_normalization: bool = False,
    dropout_rate: float | None = None,
    activation: Any = "ReLU",
    residual: bool | str = False,
    layer_order: Sequence[str] | None = None,
) -> nn.Module:
    """`get_linear_net` whose normalisation is layer norm or none."""
    norm = nn.LayerNorm if use_normalization else None
    shape = (in_features, history_len, features, use_bias)
    return get_linear_net(*shape, norm, dropout_rate, activation, residual, layer_order)


def get_switched_convolution_net(
    in_channels: int,
    history_len: int = 1,
    channels: Sequence[int] | None = None,
    kernel_sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    groups: Sequence[int] | None = None,
    use_bias: bool = False,
    use_normalization: bool = False,
    dropout_rate: float | None = None,
    activation: str = "ReLU",
) -> nn.Module:
    """A narrower `get_convolution_net` whose normalisation is instance norm or none."""
    norm = nn.InstanceNorm2d if use_normalization else None
    shape = (in_channels, history_len, channels or (16, 32, 16), kernel_sizes, strides, groups)
    return get_convolution_net(*shape, use_bias, norm, dropout_rate, activation)
