"""Stacks of blocks, each a layer, a norm, a dropout and an activation."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from bridge.contrib.checks import check_choice
from bridge.contrib.layers.lookup import FindsModules
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.initialization import get_optimal_inner_init


def one_per_layer(params: Any, layers: Sequence[Any]) -> list[Any]:
    """Return a list as it is; anything else, repeated."""
    if not isinstance(params, list):
        return [params] * len(layers)
    if len(params) != len(layers):
        raise UsageError(f"{params} must have an entry for each of {len(layers)} layers")
    return params


class ResidualWrapper(nn.Module):
    """Adds a net's input to its output."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return x + self.net(x)


class SequentialNet(FindsModules):
    """A block between each two sizes of `hiddens`, initialised to suit its activation.

    A part is a class, a name, a mapping of `module` and arguments, or a list of those, one a block.
    `residual` is `"hard"` for every block, or `"soft"` or true for those that keep their size.
    """

    def __init__(
        self,
        hiddens: Sequence[int],
        layer_fn: Any,
        norm_fn: Any = None,
        dropout_fn: Any = None,
        activation_fn: Any = None,
        residual: bool | str = False,
        layer_order: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        if len(hiddens) < 2:
            raise UsageError(f"`hiddens` needs an input and an output size, but is {hiddens}")
        if residual is True:
            residual = "soft"
            notify(
                "residual=True adds each block's input to its output, if their sizes agree. In "
                "Catalyst it added nothing: write residual=False to load a checkpoint from there."
            )
        elif residual:
            check_choice("residual", residual, ("hard", "soft"))
        given = {"layer": layer_fn, "norm": norm_fn, "drop": dropout_fn, "act": activation_fn}
        parts = {}
        for role in layer_order or given:
            check_choice("layer_order", role, given)
            parts[role] = one_per_layer(given[role], hiddens[1:])

        self.net = nn.Sequential()
        for index, sizes in enumerate(pairwise(hiddens)):
            block = self._block({role: part[index] for role, part in parts.items()}, sizes)
            if residual == "hard" or (residual == "soft" and sizes[0] == sizes[1]):
                block = ResidualWrapper(block)
            self.net.add_module(f"block_{index}", block)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)

    def _block(self, parts: Mapping[str, Any], sizes: tuple[int, int]) -> nn.Module:
        leading = {"layer": sizes, "norm": sizes[1:]}
        built: OrderedDict[str, nn.Module] = OrderedDict()
        for role, part in deepcopy(parts).items():
            arguments = dict(part) if isinstance(part, Mapping) else {"module": part}
            if (factory := self._factory(arguments.pop("module"))) is not None:
                built[role] = factory(*leading.get(role, ()), **arguments)
        block = nn.Sequential(built)
        if "act" in built:
            self._initialise(block, built["act"])
        return block

    def _initialise(self, block: nn.Module, activation: nn.Module) -> None:
        block.apply(get_optimal_inner_init(activation))


def linear_net_arguments(
    in_features: int,
    history_len: int = 1,
    features: Sequence[int] | None = None,
    use_bias: bool | Sequence[bool] = False,
    normalization: Any = None,
    dropout_rate: float | Sequence[float | None] | None = None,
    activation: Any = None,
    residual: bool | str = False,
    layer_order: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Return the arguments for linear layers on `history_len` concatenated inputs."""
    features = features or (64, 128, 64)
    biases = one_per_layer(use_bias if isinstance(use_bias, bool) else list(use_bias), features)
    return {
        "hiddens": [history_len * in_features, *features],
        "layer_fn": [{"module": nn.Linear, "bias": bias} for bias in biases],
        "norm_fn": normalization,
        "dropout_fn": _dropout(nn.Dropout, dropout_rate),
        "activation_fn": activation,
        "residual": residual,
        "layer_order": layer_order,
    }


def convolution_net_arguments(
    in_channels: int,
    history_len: int = 1,
    channels: Sequence[int] | None = None,
    kernel_sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    groups: Sequence[int] | None = None,
    use_bias: bool | list[bool] = False,
    normalization: Any = None,
    dropout_rate: float | Sequence[float | None] | None = None,
    activation: Any = None,
    residual: bool | str = False,
    layer_order: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Return the arguments for convolutions on `history_len` images; by default Atari's DQN."""
    channels = channels or (32, 64, 64)
    columns = {
        "kernel_size": one_per_layer(list(kernel_sizes or (8, 4, 3)), channels),
        "stride": one_per_layer(list(strides or (4, 2, 1)), channels),
        "groups": one_per_layer(list(groups) if groups else 1, channels),
        "bias": one_per_layer(use_bias, channels),
    }
    return {
        "hiddens": [history_len * in_channels, *channels],
        "layer_fn": [
            {"module": nn.Conv2d, **{name: column[index] for name, column in columns.items()}}
            for index in range(len(channels))
        ],
        "norm_fn": normalization,
        "dropout_fn": _dropout(nn.Dropout2d, dropout_rate),
        "activation_fn": activation,
        "residual": residual,
        "layer_order": layer_order,
    }


def _dropout(kind: type[nn.Module], rate: float | Sequence[float | None] | None) -> Any:
    if isinstance(rate, Sequence):
        return [_dropout(kind, layer_rate) for layer_rate in rate]
    return None if rate is None else {"module": kind, "p": rate}
