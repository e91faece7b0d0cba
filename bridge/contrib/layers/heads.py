"""Classification heads for metric learning.

Given targets, a margin head returns cosines scaled by `s`, with the true class handicapped.
Given none, it returns plain cosines.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.notices import notify


class _Head(nn.Module):
    def __init__(self, in_features: int, out_features: int, weight: Tensor | None = None) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = nn.Parameter(_xavier(out_features, in_features) if weight is None else weight)

    def extra_repr(self) -> str:
        shown = ("in_features", "out_features", "s", "m", "k")
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown if hasattr(self, name))

    def _cosines(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.weight))


def _xavier(*shape: int) -> Tensor:
    return nn.init.xavier_uniform_(torch.empty(shape))


def _true_class(cosines: Tensor, target: Tensor) -> Tensor:
    return torch.zeros_like(cosines).scatter(1, target.reshape(-1, 1).long(), 1).bool()


def _inside(cosines: Tensor, eps: float) -> Tensor:
    return cosines.clamp(eps - 1, 1 - eps)


class SoftMax(_Head):
    """A linear layer with Xavier's initialisation. It returns logits."""

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes)
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class ArcMarginProduct(_Head):
    """The cosine with each class's weights."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)

    def forward(self, input: Tensor) -> Tensor:
        return self._cosines(input)


class CosFace(_Head):
    """Subtracts the margin `m` from the true class's cosine (Wang et al., 2018)."""

    def __init__(
        self, in_features: int, out_features: int, s: float = 64.0, m: float = 0.35
    ) -> None:
        super().__init__(in_features, out_features)
        self.s = s
        self.m = m

    def forward(self, input: Tensor, target: Tensor | None = None) -> Tensor:
        cosines = self._cosines(input)
        return cosines if target is None else self._logits(cosines, target)

    def _logits(self, cosines: Tensor, target: Tensor) -> Tensor:
        return self.s * torch.where(_true_class(cosines, target), cosines - self.m, cosines)


class AMSoftmax(CosFace):
    """`CosFace` on cosines kept `eps` inside their range."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        s: float = 64.0,
        m: float = 0.5,
        eps: float = 1e-6,
    ) -> None:
        super().__init__(in_features, out_features, s, m)
        self.eps = eps

    def _logits(self, cosines: Tensor, target: Tensor) -> Tensor:
        return super()._logits(_inside(cosines, self.eps), target)


class _AngularHead(_Head):
    def _set_margin(self, s: float, m: float, eps: float) -> None:
        self.s = s
        self.m = m
        self.eps = eps
        self.threshold = math.pi - m

    def forward(self, input: Tensor, target: Tensor | None = None) -> Tensor:
        cosines = self._cosines(input)
        if target is None:
            return cosines
        angles = _inside(cosines, self.eps).acos()
        widened = _true_class(cosines, target) & (angles <= self.threshold)
        return self.s * torch.where(widened, angles + self.m, angles).cos()


class ArcFace(_AngularHead):
    """Adds `m` to the true class's angle, unless that would pass π (Deng et al., 2019)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        s: float = 64.0,
        m: float = 0.5,
        eps: float = 1e-6,
    ) -> None:
        super().__init__(in_features, out_features)
        self._set_margin(s, m, eps)


class SubCenterArcFace(_AngularHead):
    """`ArcFace` to the nearest of each class's `k` centres (Deng et al., 2020)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        s: float = 64.0,
        m: float = 0.5,
        k: int = 3,
        eps: float = 1e-6,
    ) -> None:
        super().__init__(in_features, out_features, _xavier(k, in_features, out_features))
        self._set_margin(s, m, eps)
        self.k = k

    def _cosines(self, features: Tensor) -> Tensor:
        directions = F.normalize(features).expand(self.k, -1, -1)
        return directions.bmm(F.normalize(self.weight, dim=1)).max(0).values


class AdaCos(_Head):
    """Has no margin, but adapts the scale `s` on each batch with targets (Zhang et al., 2019)."""

    def __init__(
        self, in_features: int, out_features: int, dynamical_s: bool = True, eps: float = 1e-6
    ) -> None:
        super().__init__(in_features, out_features)
        self.s = math.sqrt(2) * math.log(out_features - 1)
        self.dynamical_s = dynamical_s
        self.eps = eps
        if not dynamical_s:
            notify("AdaCos(dynamical_s=False) now fixes the scale. Catalyst adapted it regardless.")

    def forward(self, input: Tensor, target: Tensor | None = None) -> Tensor:
        cosines = self._cosines(input)
        if target is None:
            return cosines
        if self.dynamical_s:
            self._adapt_scale(cosines.detach(), _true_class(cosines, target))
        return self.s * cosines

    def _adapt_scale(self, cosines: Tensor, true_class: Tensor) -> None:
        if not self.training:
            notify(
                "AdaCos adapts its scale in training only. Catalyst used validation targets too."
            )
            return
        rivals = (self.s * cosines).exp().masked_fill(true_class, 0).sum(1).mean()
        angle = _inside(cosines, self.eps).acos()[true_class].median().clamp(max=math.pi / 4)
        self.s = float(rivals.log() / angle.cos())


class CurricularFace(_Head):
    """`ArcFace` that weights hard negatives more as training improves (Huang et al., 2020).

    `t`, the running mean of the true cosines, follows every batch with labels, in any mode.
    """

    t: Tensor

    def __init__(
        self, in_features: int, out_features: int, s: float = 64.0, m: float = 0.5
    ) -> None:
        weight = torch.empty(in_features, out_features).normal_(std=0.01)
        super().__init__(in_features, out_features, weight)
        self.s = s
        self.m = m
        self.cos_m, self.sin_m = math.cos(m), math.sin(m)
        self.threshold, self.mm = math.cos(math.pi - m), m * math.sin(math.pi - m)
        self.register_buffer("t", torch.zeros(1))

    def forward(self, input: Tensor, label: Tensor | None = None) -> Tensor:
        cosines = (F.normalize(input) @ F.normalize(self.weight, dim=0)).clamp(-1, 1)
        if label is None:
            return cosines
        own = cosines.gather(1, label.reshape(-1, 1).long())
        widened = own * self.cos_m - (1 - own**2).sqrt() * self.sin_m
        self.t = 0.01 * own.detach().mean() + 0.99 * self.t
        rivals = torch.where(cosines > widened, cosines * (self.t + cosines), cosines)
        handicapped = torch.where(own > self.threshold, widened, own - self.mm)
        return self.s * torch.where(_true_class(cosines, label), handicapped, rivals)
