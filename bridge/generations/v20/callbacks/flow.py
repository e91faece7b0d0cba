"""Callbacks that choose which loaders run, and where another callback is on."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks.flow import ControlFlow
from bridge.callbacks.loaders import Overfitting, PeriodicLoading
from bridge.callbacks.ranking import worst_score
from bridge.callbacks.view import Runner
from bridge.errors import UsageError, suggest
from bridge.generations.v20.callback import (
    Callback,
    CallbackOrder,
    CallbackWrapper,
    get_original_callback,
)
from bridge.generations.v20.callbacks.managers import (
    MetricManagerCallback,
    ValidationManagerCallback,
)
from bridge.generations.v20.callbacks.optimizer import IOptimizerCallback
from bridge.generations.v20.release import quirks
from bridge.generations.v20.served import served
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import SkipsValidation, View
from bridge.notices import notify

# Their epoch events only keep the books of the batches, such as a weight decay that was taken.
_BOOKKEEPERS = (IOptimizerCallback, MetricManagerCallback, ValidationManagerCallback)


class ControlFlowCallback(ControlFlow, CallbackWrapper):
    """Passes events on where every rule allows; an epoch's, if that is in any of its loaders."""

    __stage_loaders: tuple[str, ...] = ()

    @property
    def _filter_excludes(self) -> bool:
        return quirks().filter_fn_excludes

    def _loaders_of_epoch(self, runner: Runner) -> Iterable[str]:
        return self.__stage_loaders or View(runner).loaders

    def _gets_epoch_event(self, event: str, runner: Runner) -> bool:
        keeps_books = isinstance(get_original_callback(self), _BOOKKEEPERS)
        return keeps_books or super()._gets_epoch_event(event, runner)

    def on_stage_start(self, runner: StageFields) -> None:
        self.__stage_loaders, self._is_enabled = tuple(View(runner).loaders), True
        super().on_stage_start(runner)


class PeriodicLoaderCallback(Stateful, SkipsValidation, PeriodicLoading, Callback):
    """Runs each named loader only in the epochs that its period divides."""

    _state_keys = keys("valid_metrics")

    def __init__(self, **kwargs: int) -> None:
        repeats = quirks().skipped_validation_repeats_score
        super().__init__(
            CallbackOrder.external if repeats else CallbackOrder.validation - 1, kwargs
        )
        self.valid_loader: Any = None
        self.valid_metrics: Any = None

    def on_stage_start(self, runner: StageFields) -> None:
        self.loaders, self.valid_loader = OrderedDict(runner.loaders), runner.valid_loader
        for name in self.loader_periods.keys() - self.loaders.keys():
            notify(f"`{name}` has a period but is no loader: {suggest(name, self.loaders)}")
        never_validates = self.loader_periods.get(self.valid_loader) == 0
        if never_validates and not quirks().skipped_validation_repeats_score:
            raise UsageError(f"the validation loader `{self.valid_loader}` needs a period from 1")
        self._loaders_due(epoch=1)
        if self.loader_periods.get(self.valid_loader, 1) > 1:
            self.__explain_stand_in(getattr(runner, "main_metric", "loss"))

    def __explain_stand_in(self, metric: str) -> None:
        if quirks().skipped_validation_repeats_score:
            shown = f"`valid_metrics` repeats the last `{metric}`, or at first the first loader's"
        else:
            shown = f"the first loader's `{metric}` is logged as infinite"
        notify(
            f"in an epoch without `{self.valid_loader}`, {shown}, as in this Catalyst. Unlike "
            "there, such an epoch does not count for `best`, early stopping or a plateau"
        )

    def _skips_validation(self, runner: StageFields) -> bool:
        """With a period of 0, the first loader is the validation loader for good."""
        is_periodic = self.loader_periods.get(self.valid_loader, 1) > 1
        return is_periodic and runner.valid_loader != self.valid_loader

    def on_epoch_start(self, runner: StageFields) -> None:
        runner.loaders = due = self._loaders_due(runner.epoch)
        runner.valid_loader = self.valid_loader if self.valid_loader in due else next(iter(due))

    def on_epoch_end(self, runner: StageFields) -> None:
        """Without validation, the first loader stands in, with the worst possible score."""
        if View(runner).is_left_out():
            return
        validated, name = self.valid_loader in runner.loaders, runner.main_metric
        if not quirks().skipped_validation_repeats_score:
            if not validated:
                runner.epoch_metrics[f"{runner.valid_loader}_{name}"] = worst_score(
                    runner.minimize_metric
                )
        elif validated:
            self.valid_metrics = {name: runner.valid_metrics[name]}
        elif self.valid_metrics is not None:
            runner.valid_metrics = self.valid_metrics


class BatchOverfitCallback(Overfitting, Callback):
    """Repeats each loader's first batch, or as many as are given; a float is a share."""

    @property
    def _limited_loader(self) -> Any:
        return served("data.loader", "BatchLimitLoaderWrapper")
