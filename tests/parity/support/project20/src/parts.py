import catalyst
import probe
from catalyst.dl import Callback, CallbackOrder
from torch import nn

RELEASE = tuple(int(part) for part in catalyst.__version__.split("."))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.dropout, self.head = nn.Linear(64, 12), nn.Dropout(0.2), nn.Linear(12, 10)

    def forward(self, features):
        return self.head(self.dropout(self.body(features).tanh()))


class History(Callback):
    def __init__(self):
        super().__init__(CallbackOrder.External + 1)

    def on_stage_start(self, state):
        probe.record(f"{state.stage_name} starts", probe.fingerprint(state.model))

    def on_loader_end(self, state):
        samples = state.global_sample_step if RELEASE > (20, 5) else state.global_step
        probe.record(state.loader_name, [state.loader_step, samples, state.batch_size])

    def on_epoch_end(self, state):
        position = [state.epoch, state.global_epoch, state.is_best_valid]
        probe.record("epoch", [position, sorted(state.epoch_metrics), state.epoch_metrics])

    def on_stage_end(self, state):
        probe.record("ends", [state.epoch, state.global_epoch, probe.fingerprint(state.model)])
