"""Encoders give feature maps from the finest to the deepest, and a bridge adds one more."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn

from bridge.contrib.models.segmentation.blocks import EncoderDownsampleBlock
from bridge.contrib.models.segmentation.layers import Freezable, ModuleFactory


def take(elements: Sequence[Any], indexes: Iterable[int]) -> list[Any]:
    return [elements[index] for index in indexes]


class EncoderSpec(ABC, Freezable):
    """Tells the channels and the stride of each map that it gives."""

    @property
    @abstractmethod
    def out_channels(self) -> list[int]: ...

    @property
    @abstractmethod
    def out_strides(self) -> list[int]: ...


class UnetEncoder(EncoderSpec):
    """Each level has twice the channels and half the size. Gives those of `layers_indices`."""

    def __init__(
        self,
        in_channels: int,
        num_channels: int,
        num_blocks: int,
        layers_indices: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.num_filters, self.num_blocks = num_channels, num_blocks
        strides = [2**level for level in range(num_blocks)]
        widths = [in_channels, *(num_channels * stride for stride in strides)]
        for level in range(1, num_blocks + 1):
            if level > 1:
                self.add_module(f"pool{level - 1}", nn.MaxPool2d(2, 2))
            block = EncoderDownsampleBlock(
                widths[level - 1], widths[level], first_stride=1, **kwargs
            )
            self.add_module(f"block{level}", block)
        self._layers_indices = layers_indices or list(range(num_blocks))
        self._channels = take(widths[1:], self._layers_indices)
        self._strides = take(strides, self._layers_indices)

    @property
    def out_channels(self) -> list[int]:
        return self._channels

    @property
    def out_strides(self) -> list[int]:
        return self._strides

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [self.get_submodule("block1")(x)]
        for level in range(1, self.num_blocks):
            pooled = self.get_submodule(f"pool{level}")(maps[-1])
            maps.append(self.get_submodule(f"block{level + 1}")(pooled))
        return take(maps, self._layers_indices)


class BridgeSpec(ABC, Freezable):
    """Turns the encoder's maps into those that the decoder gets."""

    def __init__(self, in_channels: list[int], in_strides: list[int]) -> None:
        super().__init__()
        self._in_channels, self._in_strides = in_channels, in_strides

    @property
    def in_channels(self) -> list[int]:
        return self._in_channels

    @property
    def in_strides(self) -> list[int]:
        return self._in_strides

    @property
    @abstractmethod
    def out_channels(self) -> list[int]: ...

    @property
    @abstractmethod
    def out_strides(self) -> list[int]: ...

    @abstractmethod
    def forward(self, x: list[Tensor]) -> list[Tensor]: ...


class UnetBridge(BridgeSpec):
    """Appends what a block of `block_fn` makes of the deepest map."""

    def __init__(
        self,
        in_channels: list[int],
        in_strides: list[int],
        out_channels: int,
        block_fn: ModuleFactory = EncoderDownsampleBlock,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, in_strides)
        deepest = {"in_channels": in_channels[-1], "in_strides": in_strides[-1]}
        self.block = block_fn(**deepest, out_channels=out_channels, **kwargs)
        self._out_channels = [*in_channels, self.block.out_channels]
        self._out_strides = [*in_strides, self.block.out_strides]

    @property
    def out_channels(self) -> list[int]:
        return self._out_channels

    @property
    def out_strides(self) -> list[int]:
        return self._out_strides

    def forward(self, x: list[Tensor]) -> list[Tensor]:
        return [*x, self.block(x[-1])]
