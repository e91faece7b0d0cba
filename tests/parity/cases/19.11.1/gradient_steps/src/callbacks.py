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


class ReportUpdates(Callback):
    """Records on which batches the weights moved."""

    def __init__(self):
        super().__init__(CallbackOrder.Optimizer + 1)

    def on_loader_start(self, state):
        self.moved = []

    def on_batch_start(self, state):
        self.before = state.model.head.weight.detach().clone()

    def on_batch_end(self, state):
        self.moved.append(not self.before.equal(state.model.head.weight))

    def on_loader_end(self, state):
        probe.record(f"{state.loader_name} updates", self.moved)

    def on_epoch_end(self, state):
        probe.record(
            "weight decay", [group["weight_decay"] for group in state.optimizer.param_groups]
        )
