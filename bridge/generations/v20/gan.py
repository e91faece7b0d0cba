"""The GAN runner that 20.x had until 20.04.1, with its state, experiment and penalty."""

from collections.abc import Mapping, Sequence
from typing import Any

from bridge.base.lookup import pick
from bridge.descriptions.batches import GradientPenalty
from bridge.errors import UsageError
from bridge.generations.v20.callbacks.criterion import CriterionCallback
from bridge.generations.v20.callbacks.phases import PhaseBatchWrapperCallback, PhaseManagerCallback
from bridge.generations.v20.experiment import Experiment
from bridge.generations.v20.metrics.base import MetricCallback
from bridge.generations.v20.runner import Runner
from bridge.generations.v20.state import StageFields, State


class GanState(State):
    """A state with a `phase`."""

    phase: str | None = None


class GanExperiment(Experiment):
    """Alternates the two phases of `state_kwargs`, and ties the named callbacks to theirs."""

    def __init__(self, *, phase2callbacks: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.wrap_callbacks(phase2callbacks or {})

    def wrap_callbacks(self, phase2callbacks: Mapping[str, Sequence[str]]) -> None:
        def setting(name: str) -> Any:
            return pick(self._state_kwargs, name, "entry of `state_kwargs`")

        nets = ("discriminator", "generator")
        turns = {setting(f"{net}_train_phase"): setting(f"{net}_train_num") for net in nets}
        self._callbacks["phase_manager"] = PhaseManagerCallback(turns, valid_mode="all")
        for phase, names in phase2callbacks.items():
            for name in names:
                self._callbacks[name] = PhaseBatchWrapperCallback(
                    self._callbacks.pop(name), [phase]
                )


class MultiPhaseRunner(Runner):
    """Runs, for each batch, the method that is registered for `state.phase`."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_batch_keys: Sequence[str] | None = None,
        registered_phases: Any = None,
    ) -> None:
        super().__init__(model, device)
        self.input_batch_keys = input_batch_keys or []
        self.registered_phases: dict[str | None, Any] = {}
        for phase, method in registered_phases or ():
            if phase in self.registered_phases:
                raise UsageError(f"the phase `{phase}` is registered twice")
            self.registered_phases[phase] = (
                getattr(self, method) if isinstance(method, str) else method
            )

    def _batch2device(self, batch: Any, device: Any) -> Any:
        if isinstance(batch, list | tuple):
            batch = dict(zip(self.input_batch_keys, batch, strict=False))
        return super()._batch2device(batch, device)

    def forward(self, batch: Any, **kwargs: Any) -> Any:
        return pick(self.registered_phases, self.state.phase, "phase")()

    def _handle_batch(self, batch: Any) -> None:
        self.state.output = self.forward(batch)


class GanRunner(MultiPhaseRunner):
    """Judges fake rows in the generator's phase, and real ones too in any other."""

    _experiment_fn: Any = GanExperiment
    _state_fn: Any = GanState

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
        phases = [
            (generator_train_phase, self._generator_train_phase),
            *(
                (phase, self._discriminator_train_phase)
                for phase in (discriminator_train_phase, None)
            ),
        ]
        super().__init__(model, device, input_batch_keys or [data_input_key], phases)
        self.data_input_key, self.class_input_key = data_input_key, class_input_key
        self.noise_input_key, self.fake_data_output_key = noise_input_key, fake_data_output_key
        self.real_logits_output_key = real_logits_output_key
        self.fake_logits_output_key = fake_logits_output_key
        self.real_condition_keys = real_condition_keys or []
        self.fake_condition_keys = fake_condition_keys or []
        self.generator_key, self.discriminator_key = generator_model_key, discriminator_model_key
        if len(self.real_condition_keys) != len(self.fake_condition_keys):
            raise UsageError("real and fake rows need as many conditions as each other")

    def _prepare_for_stage(self, stage: str) -> None:
        super()._prepare_for_stage(stage)
        keys = self.generator_key, self.discriminator_key
        self.generator, self.discriminator = (pick(self.model, key, "model") for key in keys)

    def __inputs(self, *keys: str) -> list[Any]:
        return [pick(self.state.input, key, "batch key") for key in keys]

    def _get_noise_and_conditions(self) -> tuple[Any, list[Any]]:
        noise, *conditions = self.__inputs(self.noise_input_key, *self.fake_condition_keys)
        return noise, conditions

    def _get_real_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.real_condition_keys)

    def _get_fake_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.fake_condition_keys)

    def __judge_fakes(self, detached: bool) -> dict[str, Any]:
        noise, conditions = self._get_noise_and_conditions()
        judged_on = self._get_fake_data_conditions()
        fakes = self.generator(noise, *conditions)
        logits = self.discriminator(fakes.detach() if detached else fakes, *judged_on)
        return {self.fake_data_output_key: fakes, self.fake_logits_output_key: logits}

    def _generator_train_phase(self) -> dict[str, Any]:
        return self.__judge_fakes(detached=False)

    def _discriminator_train_phase(self) -> dict[str, Any]:
        outputs = self.__judge_fakes(detached=True)
        real = [*self.__inputs(self.data_input_key), *self._get_real_data_conditions()]
        return outputs | {self.real_logits_output_key: self.discriminator(*real)}

    def train(  # type: ignore[override]
        self,
        model: Any,
        loaders: Any,
        callbacks: Any = None,
        phase2callbacks: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        num_epochs: int = 1,
        *,
        check: bool = False,
        **settings: Any,
    ) -> None:
        """The other keywords are those of `Experiment`."""
        parts = {"model": model, "loaders": loaders, "criterion": criterion, "optimizer": optimizer}
        settings |= {"callbacks": callbacks, "phase2callbacks": phase2callbacks}
        self.run_experiment(
            self._experiment_fn(**parts, **settings, num_epochs=num_epochs, check_run=check)
        )


class GradientPenaltyCallback(CriterionCallback):
    """Hands the criterion real and fake rows, the critic and its conditions, by keyword."""

    def __init__(
        self,
        real_input_key: str = "data",
        fake_output_key: str = "fake_data",
        condition_keys: Sequence[str] | None = None,
        critic_model_key: str = "critic",
        critic_criterion_key: str = "critic",
        real_data_criterion_key: str = "real_data",
        fake_data_criterion_key: str = "fake_data",
        condition_args_criterion_key: str = "critic_condition_args",
        prefix: str = "loss",
        criterion_key: str | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(real_input_key, fake_output_key, prefix, criterion_key, multiplier)
        self.condition_keys, self.critic_model_key = condition_keys or [], critic_model_key
        self.__keywords = (
            real_data_criterion_key,
            fake_data_criterion_key,
            critic_criterion_key,
            condition_args_criterion_key,
        )

    def describe(self) -> GradientPenalty:  # type: ignore[override]
        real, fake, critic, conditions = self.__keywords
        return GradientPenalty(
            name=self.prefix,
            criterion_key=self.criterion_key,
            critic=self.critic_model_key,
            real_key=self.input_key,
            fake_key=self.output_key,
            condition_keys=tuple(self.condition_keys),
            keywords=(critic, real, fake, conditions),
            multiplier=self.multiplier,
        )

    def _compute_metric(self, state: StageFields) -> Any:
        rows = state.input[self.input_key], state.output[self.output_key]
        conditions = [state.input[key] for key in self.condition_keys]
        values = *rows, state.model[self.critic_model_key], conditions
        return self._criterion(**dict(zip(self.__keywords, values, strict=True)))


class WassersteinDistanceCallback(MetricCallback):
    """How much higher the critic rates real rows than fake ones, on average."""

    def __init__(
        self,
        prefix: str = "wasserstein_distance",
        real_validity_output_key: str = "real_validity",
        fake_validity_output_key: str = "fake_validity",
        multiplier: float = 1.0,
    ) -> None:
        keys = {
            real_validity_output_key: "real_validity",
            fake_validity_output_key: "fake_validity",
        }
        super().__init__(prefix, self.get_wasserstein_distance, {}, keys, multiplier)

    def get_wasserstein_distance(self, real_validity: Any, fake_validity: Any) -> Any:
        return real_validity.mean() - fake_validity.mean()
