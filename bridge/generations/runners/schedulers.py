"""The one-cycle scheduler, with the argument names of 21.x and 22.x."""

from bridge.contrib import schedulers


class OneCycleLRWithWarmup(schedulers.OneCycleLRWithWarmup):
    """Warm up, anneal and decay along three straight lines, the same for every group."""

    def recalculate(self, loader_batch_len: int, current_batch_step: int) -> None:
        super().recalculate(loader_batch_len, current_batch_step)
