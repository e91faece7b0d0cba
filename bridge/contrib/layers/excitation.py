"""Squeeze-and-excitation gates for feature maps (Roy et al., 2018)."""

from torch import Tensor, nn


class cSE(nn.Module):
    """Scales each channel, through a bottleneck `r` times narrower."""

    def __init__(self, in_channels: int, r: int = 16) -> None:
        super().__init__()
        self.linear1 = nn.Linear(in_channels, in_channels // r)
        self.linear2 = nn.Linear(in_channels // r, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        gates = self.linear2(self.linear1(x.flatten(-2).mean(-1)).relu()).sigmoid()
        return x * gates[..., None, None]


class sSE(nn.Module):
    """Scales each pixel."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, 1, kernel_size=1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(x).sigmoid()


class scSE(nn.Module):
    """The sum of `cSE` and `sSE`."""

    def __init__(self, in_channels: int, r: int = 16) -> None:
        super().__init__()
        self.cse_block = cSE(in_channels, r)
        self.sse_block = sSE(in_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cse_block(x) + self.sse_block(x)
