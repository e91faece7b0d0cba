import probe
from catalyst.dl import Callback, CallbackOrder, State


class History(Callback):
    """Reports each epoch and stage through the State object."""

    def __init__(self):
        super().__init__(order=CallbackOrder.External + 1)
        self.batches = []

    def on_stage_start(self, state: State):
        probe.record("weights at start", probe.fingerprint(state.model))

    def on_loader_start(self, state: State):
        self.batches = []

    def on_batch_end(self, state: State):
        self.batches.append([state.loader_step, state.global_step, state.batch_size])

    def on_loader_end(self, state: State):
        probe.record(f"batches of {state.loader_name}", self.batches)

    def on_epoch_end(self, state: State):
        probe.record(
            f"{state.stage_name} epoch {state.epoch}",
            {
                "global_epoch": state.global_epoch,
                "is_best_valid": state.is_best_valid,
                "names": sorted(state.epoch_metrics),
                "metrics": state.epoch_metrics,
            },
        )

    def on_stage_end(self, state: State):
        probe.record("weights at end", probe.fingerprint(state.model))
