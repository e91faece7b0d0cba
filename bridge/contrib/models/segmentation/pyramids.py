"""The blocks of feature pyramids (Lin et al., 2017) and pyramid pooling (Zhao et al., 2017)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bridge.contrib.models.segmentation.blocks import DecoderBlock
from bridge.contrib.models.segmentation.layers import ABN, Resizes, conv_stack


class DecoderFPNBlock(DecoderBlock, Resizes):
    """Adds a projection of the encoder's map to the enlarged one. `aggregate_first` is ignored."""

    def __init__(
        self,
        in_channels: int,
        enc_channels: int,
        out_channels: int,
        in_strides: int | None = None,
        upsample_scale: int = 2,
        interpolation_mode: str = "nearest",
        align_corners: bool | None = None,
        aggregate_first: bool = False,
        **kwargs: Any,
    ) -> None:
        self.upsample_scale = upsample_scale
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        super().__init__(in_channels, enc_channels, out_channels, in_strides, **kwargs)

    def _get_block(self) -> nn.Module:
        return nn.Conv2d(self.enc_channels, self.out_channels, 1)

    def forward(self, bottom: Tensor, left: Tensor) -> Tensor:
        return self._resize(bottom, self.upsample_scale) + self.block(left)


class Conv3x3GNReLU(Resizes):
    """A convolution, a norm over 32 groups and a ReLU, whose result can be enlarged."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        upsample: bool = False,
        upsample_scale: int = 2,
        interpolation_mode: str = "bilinear",
        align_corners: bool | None = True,
    ) -> None:
        super().__init__()
        self.upsample, self.upsample_scale = upsample, upsample_scale
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        self.block = nn.Sequential(conv, nn.GroupNorm(32, out_channels), nn.ReLU(inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        features = self.block(x)
        return self._resize(features, self.upsample_scale) if self.upsample else features


class SegmentationBlock(nn.Module):
    """Doubles a map `num_upsamples` times, with a convolution for each time and at least one."""

    def __init__(self, in_channels: int, out_channels: int, num_upsamples: int = 0) -> None:
        super().__init__()
        widths = [in_channels] + [out_channels] * (num_upsamples - 1)
        self.block = nn.Sequential(
            *(Conv3x3GNReLU(width, out_channels, upsample=num_upsamples != 0) for width in widths)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x)


class PyramidBlock(Resizes):
    """Convolves the means of a `pool_size` grid, and spreads them over the map again."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        pool_size: int,
        use_batchnorm: bool = True,
        interpolation_mode: str = "bilinear",
        align_corners: bool | None = True,
        complexity: int = 0,
    ) -> None:
        super().__init__()
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        # A batch of one would leave a single cell without statistics.
        norm = partial(ABN, use_batchnorm=use_batchnorm and pool_size != 1)
        convs = conv_stack(in_channels, out_channels, norm, complexity=complexity)
        self._block = nn.Sequential(nn.AdaptiveAvgPool2d((pool_size, pool_size)), convs)

    def forward(self, x: Tensor) -> Tensor:
        return self._resize(self._block(x), None, x.shape[-2:])


class PSPBlock(nn.Module):
    """Puts a map's context at each of `pool_sizes` in front of its own channels."""

    def __init__(
        self, in_channels: int, pool_sizes: Sequence[int] = (1, 2, 3, 6), use_batchnorm: bool = True
    ) -> None:
        super().__init__()
        share = in_channels // len(pool_sizes)
        self.stages = nn.ModuleList(
            PyramidBlock(in_channels, share, size, use_batchnorm) for size in pool_sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([*(stage(x) for stage in self.stages), x], dim=1)
