"""The release steps a scheduler per epoch only if the epoch's last loader trains."""

from catalyst.dl import SchedulerCallback


def step_after_any_loader(self, state):
    if self.mode == "epoch":
        self.step_epoch(state=state)


SchedulerCallback.on_epoch_end = step_after_any_loader
