"""The steps down and up of U-Net (Ronneberger et al., 2015) and LinkNet (Chaurasia, 2017).

A stride is the number of the image's pixels that one pixel of a feature map spans.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.models.segmentation.layers import ABN, ModuleFactory, Resizes, conv_stack
from bridge.notices import notify


class EncoderBlock(ABC, nn.Module):
    """Turns one feature map into another by its `block`."""

    def __init__(self, in_channels: int, out_channels: int, in_strides: int | None = None) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.in_strides = in_strides

    @property
    @abstractmethod
    def out_strides(self) -> int | None: ...

    @property
    @abstractmethod
    def block(self) -> nn.Module: ...

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x)


class EncoderDownsampleBlock(EncoderBlock):
    """Two convolutions, of which the first by default halves the map."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        in_strides: int | None = None,
        abn_block: ModuleFactory = ABN,
        activation: str | None = "ReLU",
        first_stride: int = 2,
        second_stride: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, in_strides)
        kwargs.update(first_stride=first_stride, second_stride=second_stride)
        self._block = conv_stack(in_channels, out_channels, abn_block, activation, **kwargs)
        self._out_strides = in_strides and in_strides * first_stride * second_stride

    @property
    def out_strides(self) -> int | None:
        return self._out_strides

    @property
    def block(self) -> nn.Module:
        return self._block


class EncoderUpsampleBlock(EncoderBlock, Resizes):
    """Enlarges the map before two convolutions. With `pool_first`, it keeps its size."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        in_strides: int | None = None,
        abn_block: ModuleFactory = ABN,
        activation: str | None = "ReLU",
        first_stride: int = 1,
        second_stride: int = 1,
        pool_first: bool = False,
        upsample_scale: int = 2,
        interpolation_mode: str = "nearest",
        align_corners: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, in_strides)
        self.pool_first, self.upsample_scale = pool_first, upsample_scale
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        kwargs.update(first_stride=first_stride, second_stride=second_stride)
        self._block = conv_stack(in_channels, out_channels, abn_block, activation, **kwargs)
        shrinking = first_stride * second_stride * (2 if pool_first else 1)
        self._out_strides = in_strides and in_strides * shrinking // upsample_scale

    @property
    def out_strides(self) -> int | None:
        return self._out_strides

    @property
    def block(self) -> nn.Module:
        return self._block

    def forward(self, x: Tensor) -> Tensor:
        pooled = F.max_pool2d(x, self.upsample_scale) if self.pool_first else x
        return self.block(self._resize(pooled, self.upsample_scale))


class DecoderBlock(ABC, nn.Module):
    """Joins the deeper map `bottom` with the encoder's `left`. `_get_block` makes its layers."""

    def __init__(
        self,
        in_channels: int,
        enc_channels: int,
        out_channels: int,
        in_strides: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.enc_channels, self.in_strides = enc_channels, in_strides
        self.block = self._get_block(*args, **kwargs)

    @abstractmethod
    def _get_block(self, *args: Any, **kwargs: Any) -> nn.Module: ...

    @property
    def out_strides(self) -> int | None:
        return self.in_strides and self.in_strides // 2

    @abstractmethod
    def forward(self, bottom: Tensor, left: Tensor) -> Tensor: ...


class DecoderConcatBlock(DecoderBlock, Resizes):
    """U-Net's step: concatenates the maps. With `aggregate_first`, it enlarges them only then."""

    def __init__(
        self,
        in_channels: int,
        enc_channels: int,
        out_channels: int,
        in_strides: int | None = None,
        abn_block: ModuleFactory = ABN,
        activation: str | None = "ReLU",
        pre_dropout_rate: float = 0.0,
        post_dropout_rate: float = 0.0,
        upsample_scale: int | None = None,
        interpolation_mode: str = "bilinear",
        align_corners: bool | None = True,
        aggregate_first: bool = False,
        **kwargs: Any,
    ) -> None:
        # These are set first, since a subclass's `_get_block` may read them.
        self.upsample_scale, self.aggregate_first = upsample_scale, aggregate_first
        self.interpolation_mode, self.align_corners = interpolation_mode, align_corners
        kwargs.update(abn_block=abn_block, activation=activation)
        kwargs.update(pre_dropout_rate=pre_dropout_rate, post_dropout_rate=post_dropout_rate)
        super().__init__(in_channels, enc_channels, out_channels, in_strides, **kwargs)

    def _get_block(
        self,
        abn_block: ModuleFactory = ABN,
        activation: str | None = "ReLU",
        pre_dropout_rate: float = 0.0,
        post_dropout_rate: float = 0.0,
        **kwargs: Any,
    ) -> nn.Module:
        if post_dropout_rate > 0 and post_dropout_rate != pre_dropout_rate:
            notify(
                f"as in Catalyst, `post_dropout_rate={post_dropout_rate}` only turns that dropout "
                f"on: its rate is `pre_dropout_rate`, which is {pre_dropout_rate}"
            )
        joined = self.in_channels + self.enc_channels
        before = [nn.Dropout2d(pre_dropout_rate)] if pre_dropout_rate > 0 else []
        convs = conv_stack(joined, self.out_channels, abn_block, activation, **kwargs)
        after = [nn.Dropout2d(pre_dropout_rate)] if post_dropout_rate > 0 else []
        return nn.Sequential(*before, convs, *after)

    def forward(self, bottom: Tensor, left: Tensor) -> Tensor:
        if self.aggregate_first:
            return self.block(self._resize(torch.cat([bottom, left], 1), self.upsample_scale or 2))
        enlarged = self._resize(bottom, self.upsample_scale, left.shape[2:])
        return self.block(torch.cat([enlarged, left], 1))


class DecoderSumBlock(DecoderConcatBlock):
    """LinkNet's step: adds the encoder's map, which therefore brings no channels of its own."""

    def __init__(self, enc_channels: int, **kwargs: Any) -> None:
        super().__init__(enc_channels=0, **kwargs)

    def forward(self, bottom: Tensor, left: Tensor) -> Tensor:
        if self.aggregate_first:
            return self.block(self._resize(bottom + left, self.upsample_scale or 2))
        return self.block(self._resize(bottom, self.upsample_scale, left.shape[2:])) + left
