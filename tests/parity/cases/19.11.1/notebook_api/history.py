import probe
from catalyst.dl import Callback, CallbackOrder


class History(Callback):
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
