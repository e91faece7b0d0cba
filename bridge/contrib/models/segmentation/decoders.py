"""Decoders take feature maps from the finest to the deepest, and give them the other way round."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from bridge.contrib.models.segmentation.blocks import DecoderConcatBlock
from bridge.contrib.models.segmentation.layers import ABN, Freezable, ModuleFactory, conv_stack
from bridge.contrib.models.segmentation.pyramids import DecoderFPNBlock, PSPBlock
from bridge.errors import UsageError


class DecoderSpec(ABC, Freezable):
    """Tells the channels and the stride of each map that the head gets."""

    def __init__(self, in_channels: list[int], in_strides: list[int]) -> None:
        super().__init__()
        self.in_channels, self.in_strides = in_channels, in_strides

    @property
    @abstractmethod
    def out_channels(self) -> list[int]: ...

    @property
    @abstractmethod
    def out_strides(self) -> list[int]: ...

    @abstractmethod
    def forward(self, x: list[Tensor]) -> list[Tensor]: ...


class _TopDownDecoder(DecoderSpec):
    """Climbs from the deepest map, and joins one more of the encoder's at each step."""

    def _add_blocks(self, block_fn: ModuleFactory, widths: list[int], **kwargs: Any) -> None:
        self.blocks = nn.ModuleList()
        self._out_channels, self._out_strides = widths, [self.in_strides[-1]]
        for step, skip_channels in enumerate(self.in_channels[-2::-1]):
            block = block_fn(
                in_channels=widths[step],
                enc_channels=skip_channels,
                out_channels=widths[step + 1],
                in_strides=self._out_strides[step],
                **kwargs,
            )
            self.blocks.append(block)
            self._out_strides.append(block.out_strides)

    @property
    def out_channels(self) -> list[int]:
        return self._out_channels

    @property
    def out_strides(self) -> list[int]:
        return self._out_strides

    def _climb(self, deepest: Tensor, skips: list[Tensor]) -> list[Tensor]:
        maps = [deepest]
        for block, skip in zip(self.blocks, reversed(skips), strict=False):
            maps.append(block(maps[-1], skip))
        return maps


class UNetDecoder(_TopDownDecoder):
    """Each step has the channels of the encoder's map that it joins."""

    def __init__(
        self,
        in_channels: list[int],
        in_strides: list[int],
        block_fn: ModuleFactory = DecoderConcatBlock,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, in_strides)
        self._add_blocks(block_fn, list(reversed(in_channels)), **kwargs)

    def forward(self, x: list[Tensor]) -> list[Tensor]:
        return self._climb(x[-1], x[:-1])


class FPNDecoder(_TopDownDecoder):
    """A feature pyramid: every level has `pyramid_channels`."""

    def __init__(
        self,
        in_channels: list[int],
        in_strides: list[int],
        pyramid_channels: int = 256,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, in_strides)
        self.center_conv = nn.Conv2d(in_channels[-1], pyramid_channels, 1)
        self._add_blocks(DecoderFPNBlock, [pyramid_channels] * len(in_channels), **kwargs)

    def forward(self, x: list[Tensor]) -> list[Tensor]:
        return self._climb(self.center_conv(x[-1]), x[:-1])


class PSPDecoder(DecoderSpec):
    """Pyramid pooling of the one map whose stride is `downsample_factor`."""

    def __init__(
        self,
        in_channels: list[int],
        in_strides: list[int],
        downsample_factor: int = 8,
        use_batchnorm: bool = True,
        out_channels: int = 512,
    ) -> None:
        super().__init__(in_channels, in_strides)
        self.downsample_factor, self._out_channels = downsample_factor, out_channels
        self.block_offset = self._get_block_offset(downsample_factor)
        channels = self._get(in_channels)
        self.psp = PSPBlock(channels, use_batchnorm=use_batchnorm)
        # The stages get equal shares of the channels, so a remainder is lost.
        with_context = 2 * channels - channels % len(self.psp.stages)
        norm = partial(ABN, use_batchnorm=use_batchnorm)
        self.conv = conv_stack(
            with_context, out_channels, norm, kernel_size=1, padding=0, complexity=0
        )

    @property
    def out_channels(self) -> list[int]:
        return [self._out_channels]

    @property
    def out_strides(self) -> list[int]:
        return [self.downsample_factor]

    def _get_block_offset(self, downsample_factor: int) -> int:
        if downsample_factor not in self.in_strides:
            raise UsageError(
                f"`downsample_factor` is {downsample_factor}, but the encoder's maps have the "
                f"strides {self.in_strides}",
                fix="choose one of those, or give the encoder more levels",
            )
        return self.in_strides.index(downsample_factor)

    def _get(self, xs: Sequence[Any]) -> Any:
        return xs[self.block_offset]

    def forward(self, x: list[Tensor]) -> list[Tensor]:
        return [self.conv(self.psp(self._get(x)))]
