"""The GAN runner that 20.x had until 20.04.1, with its state, experiment and penalty."""

from collections.abc import Mapping, Sequence
from typing import Any

from bridge.descriptions.batches import GradientPenalty
from bridge.generations.experiments.gan import GanMixin, MultiPhaseMixin, phase_turns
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
        turns = phase_turns(self._state_kwargs)
        self._callbacks["phase_manager"] = PhaseManagerCallback(turns, valid_mode="all")
        for phase, names in phase2callbacks.items():
            for name in names:
                self._callbacks[name] = PhaseBatchWrapperCallback(
                    self._callbacks.pop(name), [phase]
                )


class MultiPhaseRunner(MultiPhaseMixin, Runner):
    """Runs, for each batch, the method that is registered for `state.phase`."""

    def _handle_batch(self, batch: Any) -> None:
        self.state.output = self.forward(batch)


class GanRunner(GanMixin, MultiPhaseRunner):
    """Judges fake rows in the generator's phase, and real ones too in any other."""

    _experiment_fn: Any = GanExperiment
    _state_fn: Any = GanState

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
