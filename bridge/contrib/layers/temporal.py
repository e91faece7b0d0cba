"""Pooling over the time axis of `(batch, time, features)`, which is kept with length 1.

A `mask` is `(batch, time, 1)`, and 0 at the steps to leave out.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from bridge.contrib.checks import check_choice
from bridge.errors import UsageNotImplementedError, suggest
from bridge.notices import notify
from bridge.utils.initialization import outer_init


def _kept(layer: nn.Module, mask: Tensor) -> Tensor:
    notify(f"{type(layer).__name__} leaves out the steps where `mask` is 0. Catalyst did not.")
    return mask != 0


class TemporalLastPooling(nn.Module):
    """The last step that `mask` keeps."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return x[:, -1:]
        steps = torch.arange(x.size(1), device=x.device)[:, None]
        last = (steps * _kept(self, mask)).amax(1, keepdim=True)
        return x.take_along_dim(last, dim=1)


class TemporalAvgPooling(nn.Module):
    """The mean of the steps that `mask` keeps."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return x.mean(1, keepdim=True)
        weights = mask.float()
        total = weights.sum(1, keepdim=True)
        return (x * weights).sum(1, keepdim=True) / total.masked_fill(total == 0, 1)


class TemporalMaxPooling(nn.Module):
    """The maximum. With a mask: the sum, less the batch's maximum for each masked step."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return x.max(1, keepdim=True).values
        notify("TemporalMaxPooling with a mask, as in Catalyst, takes a sum and not a maximum.")
        return (x - (mask == 0) * x.max()).sum(1, keepdim=True)


def _masked_max(x: Tensor, kept: Tensor) -> Tensor:
    highest = x.masked_fill(~kept, -torch.inf).max(1, keepdim=True).values
    return highest.masked_fill(~kept.any(1, keepdim=True), 0)


class TemporalAttentionPooling(nn.Module):
    """The sum of the steps, weighted by a convolution. `params` go to `nn.Conv1d`."""

    name2activation: ClassVar[dict[str, nn.Module]] = {
        "softmax": nn.Softmax(dim=1),
        "tanh": nn.Tanh(),
        "sigmoid": nn.Sigmoid(),
    }

    def __init__(
        self, in_features: int, activation: str | None = None, kernel_size: int = 1, **params: Any
    ) -> None:
        super().__init__()
        activation = activation or "softmax"
        check_choice("activation", activation, self.name2activation)
        if activation == "softmax":
            notify(
                "Softmax attention pooling, as in Catalyst, normalises over its one channel and "
                "not over time, so it is a plain sum and learns nothing."
            )
        self.in_features = in_features
        score = nn.Conv1d(in_features, 1, kernel_size, **params)
        outer_init(score)
        self.attention_pooling = nn.Sequential(score, self.name2activation[activation])

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = x if mask is None else x * _kept(self, mask)
        return (self.attention_pooling(x.mT) * x.mT).mT.sum(1, keepdim=True)


class TemporalConcatPooling(nn.Module):
    """All steps side by side, as `(batch, time * features)`."""

    def __init__(self, in_features: int, history_len: int = 1) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = in_features * history_len

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = x if mask is None else x * _kept(self, mask)
        return x.reshape(x.size(0), -1)


class TemporalDropLastWrapper(nn.Module):
    """Pools all steps but the last."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return self.net(x[:, :-1])
        # Given the mask, that layer would turn from a maximum into a sum.
        pool = _masked_max if isinstance(self.net, TemporalMaxPooling) else self.net
        return pool(x[:, :-1], _kept(self, mask)[:, :-1])


def get_pooling(key: str, in_features: int, **params: Any) -> nn.Module:
    """Return the pooling for a key such as `avg` or `tanh_droplast`. `params` are for attention."""
    kind = key.partition("_")[0]
    plain = {"last": TemporalLastPooling, "avg": TemporalAvgPooling, "max": TemporalMaxPooling}
    if kind not in (known := [*plain, *TemporalAttentionPooling.name2activation]):
        raise UsageNotImplementedError(f"`groups` cannot be {kind!r}", fix=suggest(kind, known))
    pool = plain[kind]() if kind in plain else TemporalAttentionPooling(in_features, kind, **params)
    return TemporalDropLastWrapper(pool) if "droplast" in key and kind != "last" else pool


class LamaPooling(nn.Module):
    """Several poolings side by side. A group is a key, or a mapping of `key` and arguments."""

    available_groups: ClassVar[list[str]] = [
        "last",
        *(
            f"{kind}{ending}"
            for kind in ("avg", "max", "sigmoid", "softmax", "tanh")
            for ending in ("", "_droplast")
        ),
    ]

    def __init__(
        self, in_features: int, groups: Sequence[str | Mapping[str, Any]] | None = None
    ) -> None:
        super().__init__()
        groups = groups or ("last", "avg_droplast", "max_droplast", "softmax_droplast")
        self.in_features = in_features
        self.out_features = in_features * len(groups)
        self.groups = nn.ModuleDict()
        for group in groups:
            arguments = {"key": group} if isinstance(group, str) else group
            self.groups[arguments["key"]] = get_pooling(in_features=in_features, **arguments)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return torch.cat([pool(x, mask) for pool in self.groups.values()], dim=1).flatten(1)
