"""A ResNet as the encoder of a segmentation net."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from bridge.contrib.checks import check_choice
from bridge.contrib.models.segmentation.encoders import EncoderSpec, take
from bridge.generations.common.vision.backbones import build_backbone
from bridge.utils.parameters import set_requires_grad

RESNET_PARAMS = {
    f"resnet{depth}": {
        "channels": [64, *(width * expansion for width in (64, 128, 256, 512))],
        "strides": [2, 4, 8, 16, 32],
    }
    for depth, expansion in {18: 1, 34: 1, 50: 4, 101: 4, 152: 4}.items()
}


class ResnetEncoder(EncoderSpec):
    """Gives the maps of `layers_indices`: 0 is the stem's, and 1 to 4 are the stages'.

    With `requires_grad=None`, it is frozen if it is pretrained.
    """

    def __init__(
        self,
        arch: str = "resnet18",
        pretrained: bool = True,
        requires_grad: bool | None = True,
        layers_indices: list[int] | None = None,
        state_dict: Any = None,
    ) -> None:
        super().__init__()
        check_choice("arch", arch, RESNET_PARAMS)
        resnet = build_backbone(arch, pretrained, state_dict)
        stem = nn.Sequential(OrderedDict(conv1=resnet.conv1, bn1=resnet.bn1, relu=resnet.relu))
        stages = resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4
        self._layers = nn.ModuleList([stem, *stages])
        self.maxpool0 = resnet.maxpool
        self._layers_indices = layers_indices or [1, 2, 3, 4]
        self._channels = take(RESNET_PARAMS[arch]["channels"], self._layers_indices)
        self._strides = take(RESNET_PARAMS[arch]["strides"], self._layers_indices)
        set_requires_grad(self, not pretrained if requires_grad is None else requires_grad)

    @property
    def out_channels(self) -> list[int]:
        return self._channels

    @property
    def out_strides(self) -> list[int]:
        return self._strides

    def forward(self, x: Tensor) -> list[Tensor]:
        # Stages that nothing reads run too, which keeps their batch norms as in old checkpoints.
        stem, *stages = self._layers
        maps = [stem(x)]
        features = self.maxpool0(maps[0])
        for stage in stages:
            features = stage(features)
            maps.append(features)
        return take(maps, self._layers_indices)
