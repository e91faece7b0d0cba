"""The release steps a scheduler per epoch only if the epoch's last loader trains, and adds no
callback for ReduceLROnPlateau.
"""

from catalyst.dl import SchedulerCallback
from catalyst.dl.experiment import supervised
from torch.optim.lr_scheduler import ReduceLROnPlateau


def step_after_any_loader(self, state):
    if self.mode == "epoch":
        self.step_epoch(state=state)


SchedulerCallback.on_epoch_end = step_after_any_loader
supervised.Scheduler = (supervised.Scheduler, ReduceLROnPlateau)
