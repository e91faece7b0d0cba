"""The GAN runner of 20.01.3 to 20.02.4, with its experiment and state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bridge.base.lookup import pick
from bridge.errors import UsageError
from bridge.generations.v19.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v19.callbacks.phases import PhaseBatchWrapperCallback, PhaseManagerCallback
from bridge.generations.v19.defaults import add_defaults, default_loggers
from bridge.generations.v19.experiment import BaseExperiment
from bridge.generations.v19.runner import Runner
from bridge.generations.v19.state import RunnerState


class GanState(RunnerState):
    """Each phase has metrics of its own."""

    def __init__(self, *, batch_consistant_metrics: bool = False, **kwargs: Any) -> None:
        super().__init__(batch_consistant_metrics=batch_consistant_metrics, **kwargs)


class GanExperiment(BaseExperiment):
    """Takes turns as `state_kwargs` say, the discriminator first. Adds no TensorBoard logger."""

    def __init__(
        self, *, phase2callbacks: Mapping[str, Sequence[str]] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.wrap_callbacks(phase2callbacks or {})

    def wrap_callbacks(self, phase2callbacks: Mapping[str, Sequence[str]]) -> None:
        def setting(name: str) -> Any:
            return pick(self._additional_state_kwargs, name, "`state_kwargs` entry")

        players = ("discriminator", "generator")
        turns = {
            setting(f"{player}_train_phase"): setting(f"{player}_train_num") for player in players
        }
        self._callbacks["phase_manager"] = PhaseManagerCallback(turns, valid_mode="all")
        for phase, names in phase2callbacks.items():
            for name in names:
                own = pick(self._callbacks, name, "callback")
                self._callbacks[name] = PhaseBatchWrapperCallback(own, active_phases=[phase])
                self._callbacks.move_to_end(name)

    def get_callbacks(self, stage: str) -> Any:
        callbacks, loggers = super().get_callbacks(stage), default_loggers(stage, self._verbose)
        if loggers.pop("tensorboard", None):
            add_defaults(callbacks, {"saver": CheckpointCallback})
        add_defaults(callbacks, loggers)
        return callbacks


class MultiPhaseRunner(Runner):
    """Has a forward pass for each phase: a function, or the name of a method."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_batch_keys: Sequence[str] | None = None,
        registered_phases: Iterable[tuple[str | None, Any]] | None = None,
    ) -> None:
        super().__init__(model, device)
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
        return super()._batch2device(batch, device)

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        if self.state.phase not in self.registered_phases:
            raise UsageError(f"{type(self).__name__} knows no phase `{self.state.phase}`")
        return self.registered_phases[self.state.phase]()


class GanRunner(MultiPhaseRunner):
    """Takes noise and conditions from the batch. No phase means the discriminator's."""

    experiment_fn = GanExperiment
    state_fn = GanState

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
        super()._prepare_for_stage(stage)
        keys = (self.generator_key, self.discriminator_key)
        self.generator, self.discriminator = (self.model[key] for key in keys)

    def __inputs(self, *keys: str) -> list[Any]:
        return [pick(self.state.input, key, "input") for key in keys]

    def _get_noise_and_conditions(self) -> tuple[Any, list[Any]]:
        noise, *conditions = self.__inputs(self.noise_input_key, *self.fake_condition_keys)
        return noise, conditions

    def _get_real_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.real_condition_keys)

    def _get_fake_data_conditions(self) -> list[Any]:
        return self.__inputs(*self.fake_condition_keys)

    def __judge_fakes(self, *, detached: bool) -> dict[str, Any]:
        noise, conditions = self._get_noise_and_conditions()
        fake = self.generator(noise, *conditions)
        shown = fake.detach() if detached else fake
        judged = self.discriminator(shown, *self._get_fake_data_conditions())
        return {self.fake_data_output_key: fake, self.fake_logits_output_key: judged}

    def _generator_train_phase(self) -> dict[str, Any]:
        return self.__judge_fakes(detached=False)

    def _discriminator_train_phase(self) -> dict[str, Any]:
        outputs = self.__judge_fakes(detached=True)
        real = *self.__inputs(self.data_input_key), *self._get_real_data_conditions()
        return outputs | {self.real_logits_output_key: self.discriminator(*real)}

    def train(
        self,
        model: Any,
        loaders: Mapping[str, Any],
        callbacks: Any = None,
        phase2callbacks: Mapping[str, Sequence[str]] | None = None,
        criterion: Any = None,
        optimizer: Any = None,
        num_epochs: int = 1,
        main_metric: str = "loss",
        minimize_metric: bool = True,
        state_kwargs: Mapping[str, Any] | None = None,
        checkpoint_data: dict[str, Any] | None = None,
        distributed_params: Mapping[str, Any] | None = None,
        monitoring_params: Mapping[str, Any] | None = None,
        logdir: Any = None,
        verbose: bool = False,
        initial_seed: int = 42,
        check: bool = False,
    ) -> None:
        """`phase2callbacks` names the callbacks that act in one phase only."""
        arguments = {
            name: value for name, value in locals().items() if name not in ("self", "check")
        }
        self.run_experiment(self.experiment_fn(**arguments), check=check)
