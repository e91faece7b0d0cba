"""A ResNet that turns each image into one row of features."""

import pkgutil
from typing import Any

from torch import Tensor, nn

from bridge.contrib.layers import pooling as pools
from bridge.contrib.layers.common import Flatten
from bridge.contrib.layers.lookup import FindsModules
from bridge.generations.common.vision.backbones import build_backbone

POOLINGS = {
    "GeM2d": pools.GeM2d,
    "GlobalAttnPool2d": pools.GlobalAttnPool2d,
    "GlobalAvgAttnPool2d": pools.GlobalAvgAttnPool2d,
    "GlobalAvgPool2d": pools.GlobalAvgPool2d,
    "GlobalConcatAttnPool2d": pools.GlobalConcatAttnPool2d,
    "GlobalConcatPool2d": pools.GlobalConcatPool2d,
    "GlobalMaxAttnPool2d": pools.GlobalMaxAttnPool2d,
    "GlobalMaxPool2d": pools.GlobalMaxPool2d,
}


class ResnetEncoder(FindsModules):
    """A ResNet without its last `cut_layers` children, then the layer that `pooling` names.

    `out_features` counts the channels of the last stage after pooling, or is None if the pooling
    does not tell. `frozen` stops gradients, but not the statistics of the batch norms.
    """

    def __init__(
        self,
        arch: str = "resnet18",
        pretrained: bool = True,
        frozen: bool = True,
        pooling: str | None = None,
        pooling_kwargs: dict[str, Any] | None = None,
        cut_layers: int = 2,
        state_dict: Any = None,
    ) -> None:
        super().__init__()
        backbone = build_backbone(arch, pretrained, state_dict)
        self.encoder = nn.Sequential(*list(backbone.children())[:-cut_layers])
        if frozen:
            self.encoder.requires_grad_(False)
        self.out_features = channels = backbone.fc.in_features
        if pooling is not None:
            sizes = {"in_features": channels} if "attn" in pooling.lower() else {}
            pool = self._module_named(pooling)(**sizes, **(pooling_kwargs or {}))
            tells_size = hasattr(pool, "out_features")
            self.out_features = pool.out_features(in_features=channels) if tells_size else None
            self.encoder.append(pool)
        self.encoder.append(Flatten())

    @classmethod
    def _module_named(cls, name: str) -> Any:
        if "." in name:
            return pkgutil.resolve_name(name)
        return POOLINGS.get(name) or super()._module_named(name)

    def forward(self, image: Tensor) -> Tensor:
        return self.encoder(image)


class Resnet34Encoder(ResnetEncoder):
    """`ResnetEncoder`, by default on ResNet-34."""

    def __init__(
        self,
        arch: str = "resnet34",
        pretrained: bool = True,
        frozen: bool = True,
        pooling: str | None = None,
        pooling_kwargs: dict[str, Any] | None = None,
        cut_layers: int = 2,
        state_dict: Any = None,
    ) -> None:
        super().__init__(arch, pretrained, frozen, pooling, pooling_kwargs, cut_layers, state_dict)


def get_resnet1d(model: Any) -> Any:
    """Give a ResNet a new first convolution, for images of one channel."""
    old = model.conv1
    geometry = old.kernel_size, old.stride, old.padding
    model.conv1 = nn.Conv2d(1, old.out_channels, *geometry, bias=old.bias is not None)
    return model
