"""The bases of segmentation nets: an encoder, a bridge, a decoder and a head in a row."""

from typing import Any

from torch import Tensor, nn

from bridge.contrib.models.segmentation.encoders import UnetEncoder
from bridge.generations.common.vision.backbones import read_weights
from bridge.generations.common.vision.stages import ResnetEncoder

Params = dict[str, Any]
Components = tuple[Any, Any, Any, Any]


def _unchanged(maps: Any) -> Any:
    """Stands for a missing part. `nn.Identity` would count among the net's children."""
    return maps


class UnetMetaSpec(nn.Module):
    """A net of given parts. `state_dict` is its weights or a checkpoint, or the file of either."""

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        bridge: nn.Module | None = None,
        head: nn.Module | None = None,
        state_dict: Any = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.bridge = _unchanged if bridge is None else bridge
        self.decoder = decoder
        self.head = _unchanged if head is None else head
        if state_dict is not None:
            self.load_state_dict(read_weights(state_dict))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.decoder(self.bridge(self.encoder(x))))


class _BuiltOnEncoder(UnetMetaSpec):
    def __init__(
        self, encoder: nn.Module, num_classes: int, *params: Params | None, state_dict: Any
    ) -> None:
        given = (options or {} for options in params)
        encoder, neck, decoder, head = self._get_components(encoder, num_classes, *given)
        super().__init__(encoder, decoder, neck, head, state_dict)

    def _get_components(
        self,
        encoder: Any,
        num_classes: int,
        bridge_params: Params,
        decoder_params: Params,
        head_params: Params,
    ) -> Components:
        """The encoder, the bridge or None, the decoder and the head."""
        raise NotImplementedError(f"{type(self).__name__} must define `_get_components`")


class UnetSpec(_BuiltOnEncoder):
    """A net on a `UnetEncoder`. A subclass adds the other parts in `_get_components`."""

    def __init__(
        self,
        num_classes: int = 1,
        in_channels: int = 3,
        num_channels: int = 32,
        num_blocks: int = 4,
        encoder_params: Params | None = None,
        bridge_params: Params | None = None,
        decoder_params: Params | None = None,
        head_params: Params | None = None,
        state_dict: Any = None,
    ) -> None:
        encoder = UnetEncoder(in_channels, num_channels, num_blocks, **(encoder_params or {}))
        params = bridge_params, decoder_params, head_params
        super().__init__(encoder, num_classes, *params, state_dict=state_dict)


class ResnetUnetSpec(_BuiltOnEncoder):
    """A net on a `ResnetEncoder`. A subclass adds the other parts in `_get_components`."""

    _encoder_type = ResnetEncoder

    def __init__(
        self,
        num_classes: int = 1,
        arch: str = "resnet18",
        pretrained: bool = True,
        encoder_params: Params | None = None,
        bridge_params: Params | None = None,
        decoder_params: Params | None = None,
        head_params: Params | None = None,
        state_dict: Any = None,
    ) -> None:
        encoder = self._encoder_type(arch, pretrained, **(encoder_params or {}))
        params = bridge_params, decoder_params, head_params
        super().__init__(encoder, num_classes, *params, state_dict=state_dict)
