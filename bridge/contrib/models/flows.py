"""Invertible layers that carry a sample's log-probability along (Dinh et al., 2017)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from bridge.contrib.checks import check_choice
from bridge.contrib.layers.lookup import FindsModules
from bridge.contrib.models.sequential import SequentialNet
from bridge.errors import UnsupportedError
from bridge.utils.initialization import get_optimal_inner_init, outer_init


class SquashingLayer(FindsModules):
    """Bounds an action by a tanh or a sigmoid. `None` leaves it as it is."""

    def __init__(self, squashing_fn: Any = nn.Tanh) -> None:
        super().__init__()
        self.squashing_fn = None if squashing_fn is None else self._factory(squashing_fn)()

    def forward(self, action: Tensor, action_logprob: Tensor) -> tuple[Tensor, Tensor]:
        if self.squashing_fn is None:
            return action, action_logprob
        return self.squashing_fn(action), action_logprob - self._log_slopes(action).sum(-1)

    def _log_slopes(self, action: Tensor) -> Tensor:
        if isinstance(self.squashing_fn, nn.Tanh):
            return 2 * (math.log(2) + action - _softplus(2 * action))
        if isinstance(self.squashing_fn, nn.Sigmoid):
            return -action - 2 * _softplus(-action)
        raise UnsupportedError(f"cannot squash by {self.squashing_fn}", fix="use Tanh or Sigmoid")


def _softplus(x: Tensor) -> Tensor:
    """Compute softplus with slope 1 at exactly 0, like Catalyst's and unlike torch's."""
    return x.clamp(min=0) + (-x.abs()).exp().log1p()


class CouplingLayer(FindsModules):
    """Scales and shifts one half of an action, given the other and a state of twice its size.

    With `odd` parity the first half is the one that stays, with `even` the last.
    """

    def __init__(
        self,
        action_size: int,
        layer_fn: Any,
        activation_fn: Any = nn.ReLU,
        bias: bool = True,
        parity: str = "odd",
    ) -> None:
        super().__init__()
        check_choice("parity", parity, ("odd", "even"))
        self.parity = parity
        self.copy_size = (action_size + (parity == "even")) // 2
        layer, activation = self._factory(layer_fn), self._factory(activation_fn)

        def nets() -> tuple[nn.Module, nn.Module]:
            sizes = [2 * action_size + self.copy_size, action_size, action_size - self.copy_size]
            hidden = self._net(sizes[:2], layer, bias, activation)
            return hidden, self._net(sizes[1:], layer, True, None)

        self.scale_prenet, self.scale_net = nets()
        self.translation_prenet, self.translation_net = nets()
        initialisers = (get_optimal_inner_init(activation), outer_init) * 2
        for net, initialise in zip(self.children(), initialisers, strict=True):
            net.apply(initialise)

    def _net(self, sizes: list[int], layer: Any, bias: bool, activation: Any) -> nn.Module:
        return SequentialNet(sizes, {"module": layer, "bias": bias}, activation_fn=activation)

    def forward(
        self, action: Tensor, state_embedding: Tensor, action_logprob: Tensor
    ) -> tuple[Tensor, Tensor]:
        first_stays = self.parity == "odd"
        halves = action.tensor_split([self.copy_size if first_stays else -self.copy_size], dim=1)
        kept, changed = halves if first_stays else halves[::-1]
        context = torch.cat([state_embedding, kept], dim=1)
        shift = self.translation_net(self.translation_prenet(context))
        log_scale = self.scale_net(self.scale_prenet(context))
        changed = shift + changed * log_scale.exp()
        joined = torch.cat([kept, changed] if first_stays else [changed, kept], dim=1)
        return joined, action_logprob - log_scale.sum(1)
