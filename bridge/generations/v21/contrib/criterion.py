"""Losses whose formula changed within 21.x."""

import torch
from torch import Tensor

from bridge.contrib.losses import contrastive
from bridge.notices import notify


class SupervisedContrastiveLoss(contrastive.SupervisedContrastiveLoss):
    """SupCon on features that are of unit length already."""

    def _directions(self, features: Tensor) -> Tensor:
        if torch.any((features.detach().norm(dim=1) - 1).abs() > 0.01):
            notify(
                "SupervisedContrastiveLoss, as in Catalyst before 21.11, takes its features to be "
                "of unit length, and these are not. Normalise them first."
            )
        return features
