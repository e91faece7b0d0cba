"""Heads turn a decoder's maps into a logit for each class and pixel."""

import math
from abc import ABC, abstractmethod

from torch import Tensor, nn

from bridge.contrib.models.segmentation.blocks import EncoderUpsampleBlock
from bridge.contrib.models.segmentation.layers import Freezable, Resizes
from bridge.contrib.models.segmentation.pyramids import SegmentationBlock


class HeadSpec(ABC, Freezable):
    """The base of heads. `out_channles` is spelled as subclasses know it."""

    def __init__(
        self, in_channels: list[int], out_channles: int, in_strides: list[int] | None = None
    ) -> None:
        super().__init__()
        self.in_channels, self.in_strides = in_channels, in_strides
        self.out_channles = out_channles

    @abstractmethod
    def forward(self, x: list[Tensor]) -> Tensor: ...


def _classifier(channels: int, classes: int, dropout: float, doublings: int) -> nn.Sequential:
    # One block serves every doubling. Its weights are drawn even if there is none.
    doubling = EncoderUpsampleBlock(channels, channels)
    dropouts = [nn.Dropout2d(dropout)] if dropout > 0 else []
    return nn.Sequential(*[doubling] * doublings, *dropouts, nn.Conv2d(channels, classes, 1))


class UnetHead(HeadSpec, Resizes):
    """Doubles the finest map `num_upsample_blocks` times, classifies it, and scales the logits."""

    def __init__(
        self,
        in_channels: list[int],
        out_channels: int,
        in_strides: list[int] | None = None,
        dropout: float = 0.0,
        num_upsample_blocks: int = 0,
        upsample_scale: int = 1,
        interpolation_mode: str = "bilinear",
        align_corners: bool | None = True,
    ) -> None:
        super().__init__(in_channels, out_channels, in_strides)
        self.upsample_scale = upsample_scale
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        self.head = _classifier(in_channels[-1], out_channels, dropout, num_upsample_blocks)

    def forward(self, x: list[Tensor]) -> Tensor:
        logits = self.head(x[-1])
        return self._resize(logits, self.upsample_scale) if self.upsample_scale > 1 else logits


class FPNHead(HeadSpec, Resizes):
    """Brings all maps to one size, and treats their sum as `UnetHead` treats the finest."""

    def __init__(
        self,
        in_channels: list[int],
        out_channels: int,
        hid_channel: int = 256,
        in_strides: list[int] | None = None,
        dropout: float = 0.0,
        num_upsample_blocks: int = 0,
        upsample_scale: int = 1,
        interpolation_mode: str = "bilinear",
        align_corners: bool | None = True,
    ) -> None:
        super().__init__(in_channels, out_channels, in_strides)
        self.upsample_scale = upsample_scale
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        self.segmentation_blocks = nn.ModuleList()
        for level, channels in enumerate(in_channels):
            doublings = level
            if in_strides is not None:
                doublings = int(math.log2(in_strides[level] / upsample_scale) - num_upsample_blocks)
            self.segmentation_blocks.append(SegmentationBlock(channels, hid_channel, doublings))
        self.head = _classifier(hid_channel, out_channels, dropout, num_upsample_blocks)

    def forward(self, x: list[Tensor]) -> Tensor:
        levels = zip(self.segmentation_blocks, x, strict=False)
        logits = self.head(sum(block(features) for block, features in levels))
        return self._resize(logits, self.upsample_scale) if self.upsample_scale > 1 else logits
