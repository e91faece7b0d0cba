import probe
from catalyst.dl import Callback, CallbackOrder


class Report(Callback):
    """Records the metrics of each epoch and the weights of each stage."""

    def __init__(self):
        super().__init__(CallbackOrder.Other)

    def on_epoch_end(self, state):
        probe.record(
            f"{state.stage} epoch {state.epoch_log}",
            {
                "metrics": state.metrics.epoch_values,
                "is_best": state.metrics.is_best,
                "step": state.step,
            },
        )

    def on_stage_end(self, state):
        probe.record(f"{state.stage} weights", probe.fingerprint(state.model))
