"""Soft updates of a target model."""

from bridge.base.lookup import pick
from bridge.callbacks.ema import SoftUpdating
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.generations.v22.state import ExperimentRunnerState


class SoftUpdateCallaback(SoftUpdating, Callback):
    """At a batch's end it runs after the optimizer, so it follows the weights after the step."""

    def __init__(self, target_model: str, source_model: str, tau: float, scope: str) -> None:
        super().__init__(CallbackOrder.external, tau, scope)
        self.target_model, self.source_model = target_model, source_model

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        for key in self._model_keys():
            pick(runner.model, key, "model")

    def _model_keys(self) -> tuple[str, str]:
        return self.target_model, self.source_model
