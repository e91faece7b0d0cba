"""The ResNet segmentation nets before 19.09, which by default froze a pretrained encoder."""

from typing import Any

from bridge.generations.common.vision import nets, specs, stages


class ResnetEncoder(stages.ResnetEncoder):
    """Frozen if it is pretrained, unless `requires_grad` is given."""

    def __init__(
        self,
        arch: str = "resnet18",
        pretrained: bool = True,
        requires_grad: bool | None = None,
        layers_indices: list[int] | None = None,
        state_dict: Any = None,
    ) -> None:
        super().__init__(arch, pretrained, True, layers_indices, state_dict)
        self.set_requires_grad(not pretrained if requires_grad is None else requires_grad)


class ResnetUnetSpec(specs.ResnetUnetSpec):
    """A net on a `ResnetEncoder` that is frozen if it is pretrained."""

    _encoder_type = ResnetEncoder


class ResnetUnet(ResnetUnetSpec, nets.ResnetUnet):
    """U-Net on a ResNet that is frozen if it is pretrained."""


class ResnetLinknet(ResnetUnetSpec, nets.ResnetLinknet):
    """LinkNet on a ResNet that is frozen if it is pretrained."""


class ResnetFPNUnet(ResnetUnetSpec, nets.ResnetFPNUnet):
    """A feature pyramid on a ResNet that is frozen if it is pretrained."""


class ResnetPSPnet(ResnetUnetSpec, nets.ResnetPSPnet):
    """PSPNet on a ResNet that is frozen if it is pretrained."""
