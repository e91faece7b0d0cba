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


class ReportPhases(Callback):
    """Records the phase of each batch and the losses computed in it."""

    def __init__(self):
        super().__init__(CallbackOrder.Other)

    def on_loader_start(self, state):
        self.batches = []

    def on_batch_end(self, state):
        self.batches.append([state.phase, list(state.loss)])

    def on_loader_end(self, state):
        probe.record(f"{state.loader_name} phases", self.batches)
