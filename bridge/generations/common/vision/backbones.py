"""torchvision's classifiers, and the weights that a model is given as it is made."""

import os
from typing import Any

from bridge.base.extras import require
from bridge.contrib.checks import check_choice
from bridge.runtime.checkpoints.io import load_checkpoint


def read_weights(state_dict: Any) -> Any:
    """A state dict, or that of the model in a checkpoint. Either may be given by its file."""
    if isinstance(state_dict, str | os.PathLike):
        state_dict = load_checkpoint(state_dict)
    return state_dict.get("model_state_dict", state_dict)


def build_backbone(arch: str, pretrained: bool, state_dict: Any = None) -> Any:
    """The whole classifier, since `state_dict` and the seed cover its last layer too."""
    torchvision = require("torchvision", "a model with a ResNet encoder")
    check_choice("arch", arch, torchvision.models.list_models(torchvision.models))
    # torchvision's default has since moved to other weights for the deeper ResNets.
    backbone = getattr(torchvision.models, arch)(weights="IMAGENET1K_V1" if pretrained else None)
    if state_dict is not None:
        backbone.load_state_dict(read_weights(state_dict))
    return backbone
