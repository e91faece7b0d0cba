"""The four segmentation architectures, each on a plain encoder and on a ResNet."""

import math
from functools import partial
from typing import Any

from bridge.contrib.models.segmentation.blocks import (
    DecoderConcatBlock,
    DecoderSumBlock,
    EncoderUpsampleBlock,
)
from bridge.contrib.models.segmentation.decoders import FPNDecoder, PSPDecoder, UNetDecoder
from bridge.contrib.models.segmentation.encoders import UnetBridge
from bridge.contrib.models.segmentation.heads import FPNHead, UnetHead
from bridge.generations.common.vision.specs import Components, Params, ResnetUnetSpec, UnetSpec


def _after(source: Any, kind: type, params: Params, **defaults: Any) -> Any:
    """A part that takes the maps of `source`."""
    return kind(
        in_channels=source.out_channels, in_strides=source.out_strides, **{**defaults, **params}
    )


def _deeper_level(encoder: Any, params: Params) -> UnetBridge:
    return _after(encoder, UnetBridge, params, out_channels=2 * encoder.out_channels[-1])


def _learned_head(decoder: Any, classes: int, params: Params) -> UnetHead:
    """Reaches the size of the image by convolutions."""
    doublings = int(math.log2(decoder.out_strides[-1]))
    return _after(decoder, UnetHead, params, out_channels=classes, num_upsample_blocks=doublings)


def _scaling_head(decoder: Any, kind: type, classes: int, params: Params) -> Any:
    """Reaches the size of the image by interpolating the logits."""
    scale = decoder.out_strides[-1]
    return _after(decoder, kind, params, out_channels=classes, upsample_scale=scale)


class Unet(UnetSpec):
    """U-Net (Ronneberger et al., 2015), with batch norms and padded convolutions."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        neck = _deeper_level(encoder, bridge_params)
        decoder = _after(neck, UNetDecoder, decoder_params)
        return encoder, neck, decoder, _learned_head(decoder, num_classes, head_params)


class ResnetUnet(ResnetUnetSpec):
    """U-Net on a ResNet. Its bridge keeps the size, so maps are joined before they are doubled."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        width = encoder.out_channels[-1]
        block = partial(EncoderUpsampleBlock, pool_first=True)
        neck = _after(encoder, UnetBridge, bridge_params, out_channels=width, block_fn=block)
        step = partial(DecoderConcatBlock, aggregate_first=True, upsample_scale=2)
        decoder = _after(neck, UNetDecoder, decoder_params, block_fn=step)
        return encoder, neck, decoder, _learned_head(decoder, num_classes, head_params)


class Linknet(UnetSpec):
    """LinkNet (Chaurasia and Culurciello, 2017): a U-Net that adds its skip connections."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        neck = _deeper_level(encoder, bridge_params)
        decoder = _after(neck, UNetDecoder, decoder_params, block_fn=DecoderSumBlock)
        return encoder, neck, decoder, _learned_head(decoder, num_classes, head_params)


class ResnetLinknet(ResnetUnetSpec):
    """LinkNet on a ResNet, without a bridge."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        decoder = _after(encoder, UNetDecoder, decoder_params, block_fn=DecoderSumBlock)
        return encoder, None, decoder, _learned_head(decoder, num_classes, head_params)


class FPNUnet(UnetSpec):
    """A feature pyramid whose levels are summed (Kirillov et al., 2019)."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        neck = _deeper_level(encoder, bridge_params)
        decoder = _after(neck, FPNDecoder, decoder_params)
        return encoder, neck, decoder, _scaling_head(decoder, FPNHead, num_classes, head_params)


class ResnetFPNUnet(ResnetUnetSpec):
    """A feature pyramid on a ResNet, without a bridge."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        decoder = _after(encoder, FPNDecoder, decoder_params)
        return encoder, None, decoder, _scaling_head(decoder, FPNHead, num_classes, head_params)


class PSPnet(UnetSpec):
    """PSPNet (Zhao et al., 2017), without a bridge."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        decoder = _after(encoder, PSPDecoder, decoder_params)
        return encoder, None, decoder, _scaling_head(decoder, UnetHead, num_classes, head_params)


class ResnetPSPnet(ResnetUnetSpec):
    """PSPNet on a ResNet, without a bridge."""

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        decoder = _after(encoder, PSPDecoder, decoder_params)
        return encoder, None, decoder, _scaling_head(decoder, UnetHead, num_classes, head_params)
