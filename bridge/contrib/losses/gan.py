"""The terms of a Wasserstein GAN's loss."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class MeanOutputLoss(nn.Module):
    """The mean of the output, whatever the target."""

    def forward(self, output: Tensor, target: Any) -> Tensor:
        return output.mean()


class GradientPenaltyLoss(nn.Module):
    """How far the critic's slope is from 1 between real and fake data (Gulrajani et al., 2017)."""

    def forward(
        self,
        fake_data: Tensor,
        real_data: Tensor,
        critic: Callable[..., Tensor],
        critic_condition_args: Sequence[Any],
    ) -> Tensor:
        share = torch.rand(len(real_data), *[1] * (real_data.ndim - 1), device=real_data.device)
        blend = (share * real_data + (1 - share) * fake_data).detach().requires_grad_()
        with torch.enable_grad():
            score = critic(blend, *critic_condition_args).sum()
        (slopes,) = torch.autograd.grad(score, blend, create_graph=True)
        return ((slopes.reshape(len(slopes), -1).norm(dim=1) - 1) ** 2).mean()
