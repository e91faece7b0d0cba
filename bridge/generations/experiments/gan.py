"""What the phase and GAN runners of 19.x and 20.x share. Each mixes into its own `Runner`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bridge.base.lookup import pick
from bridge.errors import UsageError


def phase_turns(state_kwargs: Mapping[str, Any]) -> dict[str, int]:
    """The batches that each phase takes in its turn, the discriminator's first."""

    def setting(name: str) -> Any:
        return pick(state_kwargs, name, "`state_kwargs` entry")

    nets = ("discriminator", "generator")
    return {setting(f"{net}_train_phase"): setting(f"{net}_train_num") for net in nets}


class MultiPhaseMixin:
    model: Any
    state: Any

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_batch_keys: Sequence[str] | None = None,
        registered_phases: Iterable[tuple[str | None, Any]] | None = None,
    ) -> None:
        super().__init__(model, device)  # type: ignore[call-arg]
        self.input_batch_keys = input_batch_keys or []
        self.registered_phases: dict[str | None, Any] = {}
        for phase, step in registered_phases or ():
            if phase in self.registered_phases:
                raise UsageError(f"the phase `{phase}` is registered twice")
            self.registered_phases[phase] = getattr(self, step) if isinstance(step, str) else step

    def _batch2device(self, batch: Any, device: Any) -> Any:
        if isinstance(batch, list | tuple):
            if len(batch) < len(self.input_batch_keys):
                raise UsageError(f"a batch of {len(batch)} cannot fill {self.input_batch_keys}")
            batch = dict(zip(self.input_batch_keys, batch, strict=False))
        return super()._batch2device(batch, device)  # type: ignore[misc]

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        return pick(self.registered_phases, self.state.phase, "phase")()


class GanMixin(MultiPhaseMixin):
    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_batch_keys: Sequence[str] | None = None,
        data_input_key: str = "data",
        class_input_key: str = "class_targets",
        noise_input_key: str = "noise",
        fake_logits_output_key: str = "fake_logits",
        real_logits_output_key: str = "real_logits",
        fake_data_output_key: str = "fake_data",
        fake_condition_keys: Sequence[str] | None = None,
        real_condition_keys: Sequence[str] | None = None,
        generator_train_phase: str = "generator_train",
        discriminator_train_phase: str = "discriminator_train",
        generator_model_key: str = "generator",
        discriminator_model_key: str = "discriminator",
    ) -> None:
        judging = [
            (phase, self._discriminator_train_phase) for phase in (discriminator_train_phase, None)
        ]
        phases = [(generator_train_phase, self._generator_train_phase), *judging]
        super().__init__(model, device, input_batch_keys or [data_input_key], phases)
        self.generator_key, self.discriminator_key = generator_model_key, discriminator_model_key
        self.noise_input_key, self.class_input_key = noise_input_key, class_input_key
        self.data_input_key, self.fake_data_output_key = data_input_key, fake_data_output_key
        self.real_logits_output_key = real_logits_output_key
        self.real_condition_keys = real_condition_keys or []
        self.fake_logits_output_key = fake_logits_output_key
        self.fake_condition_keys = fake_condition_keys or []
        if len(self.real_condition_keys) != len(self.fake_condition_keys):
            raise UsageError("real and fake rows need the same number of condition keys")

    def _prepare_for_stage(self, stage: str) -> None:
        super()._prepare_for_stage(stage)  # type: ignore[misc]
        keys = (self.generator_key, self.discriminator_key)
        self.generator, self.discriminator = (pick(self.model, key, "model") for key in keys)

    def __inputs(self, *keys: str) -> list[Any]:
        return [pick(self.state.input, key, "input") for key in keys]

    def _get_noise_and_conditions(self) -> tuple[Any, list[Any]]:
        noise, *conditions = self.__inputs(self.noise_input_key, *self.fake_condition_keys)
        return noise, conditions

    def _get_real_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.real_condition_keys)

    def _get_fake_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.fake_condition_keys)

    def _generator_train_phase(self) -> dict[str, Any]:
        noise, conditions = self._get_noise_and_conditions()
        fake_conditions = self._get_fake_data_conditions()
        fake = self.generator(noise, *conditions)
        logits = self.discriminator(fake, *fake_conditions)
        return {self.fake_data_output_key: fake, self.fake_logits_output_key: logits}

    def _discriminator_train_phase(self) -> dict[str, Any]:
        # An override may draw its conditions at random, so all are read before a network runs.
        noise, conditions = self._get_noise_and_conditions()
        of_fake, of_real = self._get_fake_data_conditions(), self._get_real_data_conditions()
        fake, (real,) = self.generator(noise, *conditions), self.__inputs(self.data_input_key)
        return {
            self.fake_data_output_key: fake,
            self.fake_logits_output_key: self.discriminator(fake.detach(), *of_fake),
            self.real_logits_output_key: self.discriminator(real, *of_real),
        }
