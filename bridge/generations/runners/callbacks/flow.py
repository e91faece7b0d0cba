"""Callbacks that decide which loaders and other callbacks run."""

from bridge.callbacks.flow import ControlFlow
from bridge.callbacks.loaders import PeriodicLoading
from bridge.callbacks.ranking import worst_score
from bridge.callbacks.view import Runner
from bridge.callbacks.wrapping import get_original_callback
from bridge.errors import UsageError
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState


class PeriodicLoaders(PeriodicLoading, RunnerCallback):
    """Runs a loader only in the epochs that its period divides, given as `name=period`."""

    def __init__(
        self, valid_loader_key: str, valid_metric_key: str, minimize: bool, **kwargs: int
    ) -> None:
        super().__init__(self._order_named("Internal"), kwargs)
        self.valid_loader_key, self.valid_metric_key = valid_loader_key, valid_metric_key
        self.minimize_metric = minimize

    def _begin_stage(self, runner: RunnerState) -> None:
        self.loaders = dict(runner.loaders)
        if self.loader_periods.get(self.valid_loader_key) == 0:
            raise UsageError(f"the validation loader `{self.valid_loader_key}` would never run")

    def on_epoch_start(self, runner: RunnerState) -> None:
        runner.loaders = self._loaders_due(self._run_view(runner).epoch)
        runner._skipped_loaders = [name for name in self.loaders if name not in runner.loaders]

    def on_epoch_end(self, runner: RunnerState) -> None:
        if self.valid_loader_key not in runner.loaders:
            worst = worst_score(self.minimize_metric)
            runner.epoch_metrics[self.valid_loader_key] = {self.valid_metric_key: worst}


class Switching(ControlFlow):
    """Turns a callback on and off for each loader, and so for the epochs that it is off in."""

    def on_epoch_start(self, runner: Runner) -> None:
        if self._gets_epoch_event("on_epoch_start", runner):
            self._pass_on("on_epoch_start", runner)
        elif isinstance(inner := get_original_callback(self), PeriodicLoaders):
            runner.loaders = dict(inner.loaders)  # or its choice for an earlier epoch would stay
