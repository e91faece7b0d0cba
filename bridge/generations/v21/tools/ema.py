"""Soft updates of a target model."""

from bridge.callbacks.ema import SoftUpdating
from bridge.generations.v21.callback import Callback, CallbackOrder


class SoftUpdateCallaback(SoftUpdating, Callback):
    """At a batch's end it runs before the optimizer, so it follows the weights before the step."""

    def __init__(
        self, target_model_key: str, source_model_key: str, tau: float, scope: str
    ) -> None:
        super().__init__(CallbackOrder.metric, tau, scope)
        self.target_model_key, self.source_model_key = target_model_key, source_model_key

    def _model_keys(self) -> tuple[str, str]:
        return self.target_model_key, self.source_model_key
