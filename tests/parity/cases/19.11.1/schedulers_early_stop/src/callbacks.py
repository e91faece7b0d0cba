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


class ReportRates(Callback):
    """Records the learning rate and momentum that each batch starts with."""

    def __init__(self):
        super().__init__(CallbackOrder.Other)

    def on_loader_start(self, state):
        self.rates = {"lr": [], "momentum": []}

    def on_batch_start(self, state):
        for name, values in self.rates.items():
            values.append(state.optimizer.param_groups[0][name])

    def on_loader_end(self, state):
        probe.record(f"{state.loader_name} rates", self.rates)
