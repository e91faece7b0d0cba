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


class ReportSettings(Callback):
    """Records the settings that reached a stage and the batches it ran."""

    def __init__(self):
        super().__init__(CallbackOrder.Other)
        self.batches = []

    def on_stage_start(self, state):
        names = "num_epochs", "seed", "check", "verbose", "owner", "note"
        probe.record(
            f"{state.stage} settings",
            {
                "loggers": list(state.loggers),
                **{name: getattr(state, name, "unset") for name in names},
            },
        )

    def on_batch_end(self, state):
        if state.stage_epoch == 0:
            self.batches.append(len(state.input["targets"]))

    def on_stage_end(self, state):
        probe.record(f"{state.stage} first epoch batches", self.batches)
