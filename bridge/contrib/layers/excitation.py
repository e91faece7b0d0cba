"""Squeeze-and-excitation gates for feature maps (Roy et al., 2018)."""

from torch import Tensor, nn


def gate_channels(x: Tensor, squeeze: nn.Module, excite: nn.Module) -> Tensor:
    gates = excite(squeeze(x.flatten(-2).mean(-1)).relu()).sigmoid()
    return x * gates[..., None, None]


class cSE(nn.Module):
    """Scales each channel, through a bottleneck `r` times narrower."""

    def __init__(self, in_channels: int, r: int = 16) -> None:
        super().__init__()
        self.linear1 = nn.Linear(in_channels, in_channels // r)
        self.linear2 = nn.Linear(in_channels // r, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        return gate_channels(x, self.linear1, self.linear2)


class sSE(nn.Module):
    """Scales each pixel."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, 1, kernel_size=1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(x).sigmoid()


class scSE(nn.Module):
    """The sum of `cSE` and `sSE`."""

    _channel_gate: type[nn.Module] = cSE

    def __init__(self, in_channels: int, r: int = 16) -> None:
        super().__init__()
        self.cse_block = self._channel_gate(in_channels, r)
        self.sse_block = sSE(in_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cse_block(x) + self.sse_block(x)
