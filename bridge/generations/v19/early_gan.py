"""`GanRunner` before 20.01.3, which draws its own noise."""

from collections.abc import Mapping
from typing import Any

import torch

from bridge.errors import UsageError
from bridge.generations.v19.runner import Runner


class NoiseDrawingGanRunner(Runner):
    """Runs the critic on real and fake rows, or the generator alone, as `state.phase` says."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        features_key: str = "features",
        generator_key: str = "generator",
        discriminator_key: str = "discriminator",
    ) -> None:
        super().__init__(model, device)
        self.features_key = features_key
        self.generator_key, self.discriminator_key = generator_key, discriminator_key

    def _batch2device(self, batch: Any, device: Any) -> Any:
        named = {self.features_key: batch[0]} if isinstance(batch, list | tuple) else batch
        return super()._batch2device(named, device)

    def _prepare_for_stage(self, stage: str) -> None:
        super()._prepare_for_stage(stage)
        keys = (self.generator_key, self.discriminator_key)
        self.generator, self.discriminator = (self.model[key] for key in keys)
        needed = ("noise_dim", "discriminator_train_phase", "generator_train_phase")
        if missing := [name for name in needed if getattr(self.state, name, None) is None]:
            raise UsageError(f"GanRunner needs {', '.join(missing)} in `state_params`")

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        state, real = self.state, batch[self.features_key]
        trains_generator = state.phase == state.generator_train_phase
        if not trains_generator and state.phase not in (None, state.discriminator_train_phase):
            raise UsageError(f"GanRunner knows no phase `{state.phase}`")
        ones = torch.ones(len(real), 1, device=self.device)
        state.input.update(real_targets=ones, fake_targets=torch.zeros_like(ones))
        fake = self.generator(torch.randn(len(real), state.noise_dim, device=self.device))
        judged = self.discriminator(fake if trains_generator else fake.detach())
        outputs = {"fake_features": fake, "fake_logits": judged}
        return outputs if trains_generator else {**outputs, "real_logits": self.discriminator(real)}
