"""The GAN runner of 20.01.3 to 20.02.4, with its experiment and state."""

from collections.abc import Mapping, Sequence
from typing import Any

from bridge.base.lookup import pick
from bridge.generations.experiments.gan import GanMixin, MultiPhaseMixin, phase_turns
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
        turns = phase_turns(self._additional_state_kwargs)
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


class MultiPhaseRunner(MultiPhaseMixin, Runner):
    """Has a forward pass for each phase: a function, or the name of a method."""


class GanRunner(GanMixin, MultiPhaseRunner):
    """Takes noise and conditions from the batch. No phase means the discriminator's."""

    experiment_fn = GanExperiment
    state_fn = GanState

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
