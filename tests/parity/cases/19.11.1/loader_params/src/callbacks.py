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


class ReportBatches(Callback):
    """Records the size, first row and first noise draws of every batch."""

    def __init__(self):
        super().__init__(CallbackOrder.Other)

    def on_loader_start(self, state):
        self.seen = {"sizes": [], "first_row": [], "jitter": []}

    def on_batch_end(self, state):
        self.seen["sizes"].append(len(state.input["targets"]))
        self.seen["first_row"].append(state.input["row"][0])
        self.seen["jitter"].append(state.input["jitter"][0])
        self.seen["rows_are_a_list"] = isinstance(state.input["row"], list)

    def on_loader_end(self, state):
        probe.record(
            f"{state.stage} {state.loader_name}",
            {
                "loader_len": state.loader_len,
                "batch_size": state.batch_size,
                "trains": state.need_backward,
                **self.seen,
            },
        )
