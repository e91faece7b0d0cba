"""Layers and models, with the argument and parameter names of 20.x."""

from torch import Tensor, nn

from bridge.contrib.layers import excitation, heads
from bridge.contrib.models import mnist


class SqueezeAndExcitation(nn.Module):
    """`cSE` under its first name, whose checkpoints hold `linear_1` and `linear_2`."""

    def __init__(self, in_channels: int, r: int = 16) -> None:
        super().__init__()
        self.linear_1, self.linear_2 = excitation.cSE(in_channels, r).children()

    def forward(self, x: Tensor) -> Tensor:
        return excitation.gate_channels(x, self.linear_1, self.linear_2)


class ConcurrentSpatialAndChannelSqueezeAndChannelExcitation(excitation.scSE):
    """`scSE` under its first name."""

    _channel_gate = SqueezeAndExcitation


class SubCenterArcFace(heads.SubCenterArcFace):
    """`ArcFace` with `k` centres for each class."""

    def forward(self, input: Tensor, label: Tensor | None = None) -> Tensor:
        return super().forward(input, label)


class SimpleConv(mnist.MnistSimpleNet):
    """Embeddings of unit length for 1 x 28 x 28 images."""

    def __init__(self, features_dim: int) -> None:
        super().__init__(features_dim)
