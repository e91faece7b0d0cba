"""Callbacks that choose which loaders run, and where another callback is on."""

import functools
from collections import OrderedDict
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks import flow
from bridge.callbacks.ranking import worst_score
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
from bridge.generations.v20.callbacks.periods import SkipsValidation
from bridge.generations.v20.release import quirks
from bridge.generations.v20.served import served
from bridge.notices import notify

# Their epoch events only keep the books of the batches, such as a weight decay that was taken.
_BOOKKEEPERS = (IOptimizerCallback, MetricManagerCallback, ValidationManagerCallback)


class ControlFlowCallback(CallbackWrapper):
    """Passes events on where every rule allows; an epoch's, if that is in any of its loaders."""

    _state_keys = keys(is_enabled="_is_enabled")
    __stage_loaders: tuple[str, ...] = ()

    def __init__(
        self,
        base_callback: Callback,
        epochs: Any = None,
        ignore_epochs: Any = None,
        loaders: Any = None,
        ignore_loaders: Any = None,
        filter_fn: Any = None,
        use_global_epochs: bool = False,
    ) -> None:
        super().__init__(base_callback)
        self.use_global_epochs = use_global_epochs
        rules = epochs, ignore_epochs, loaders, ignore_loaders
        flow.note_combined_rules(*rules, filter_fn)
        self.__gate: Any = flow.choose_gate(*rules)
        self.__own_filter: Any = None
        if filter_fn is not None or self.__gate is None:
            self.__own_filter = flow.as_filter(filter_fn, ("stage", "epoch", "loader"))
        self.filter_fn: Any = self.__own_filter if self.__gate is None else self.__ask_rules

    def __ask_rules(self, stage: str, epoch: int, loader: str) -> bool:
        excludes, is_on = quirks().filter_fn_excludes, self.__gate(epoch, loader)
        if is_on and self.__own_filter is not None:
            return bool(self.__own_filter(stage, epoch, loader))
        return is_on != excludes

    def __is_on(self, runner: Any, loader: str) -> bool:
        epoch = runner.global_epoch if self.use_global_epochs else runner.epoch
        return bool(self.filter_fn(runner.stage, epoch, loader)) != quirks().filter_fn_excludes

    def __pass_epoch_event(self, event: str, runner: Any) -> None:
        inner, loaders = get_original_callback(self), self.__stage_loaders or runner.loaders
        is_on = functools.partial(self.__is_on, runner)
        if isinstance(inner, _BOOKKEEPERS) or flow.gets_epoch_event(inner, event, is_on, loaders):
            self._pass_on(event, runner)

    def on_stage_start(self, runner: Any) -> None:
        self.__stage_loaders, self._is_enabled = tuple(runner.loaders or ()), True
        super().on_stage_start(runner)

    def on_epoch_start(self, runner: Any) -> None:
        self.__pass_epoch_event("on_epoch_start", runner)

    def on_epoch_end(self, runner: Any) -> None:
        self.__pass_epoch_event("on_epoch_end", runner)

    def on_loader_start(self, runner: Any) -> None:
        self._is_enabled = self.__is_on(runner, runner.loader_key)
        super().on_loader_start(runner)

    def on_loader_end(self, runner: Any) -> None:
        super().on_loader_end(runner)
        self._is_enabled = True


class PeriodicLoaderCallback(Stateful, SkipsValidation, Callback):
    """Runs each named loader only in the epochs that its period divides."""

    _state_keys = keys("valid_metrics")

    def __init__(self, **kwargs: int) -> None:
        repeats = quirks().skipped_validation_repeats_score
        super().__init__(CallbackOrder.external if repeats else CallbackOrder.validation - 1)
        self.loader_periods = flow.read_periods(kwargs)
        self.loaders: Any = OrderedDict()
        self.valid_loader: Any = None
        self.valid_metrics: Any = None

    def on_stage_start(self, runner: Any) -> None:
        self.loaders, self.valid_loader = OrderedDict(runner.loaders), runner.valid_loader
        for name in self.loader_periods.keys() - self.loaders.keys():
            notify(f"`{name}` has a period but is no loader: {suggest(name, self.loaders)}")
        never_validates = self.loader_periods.get(self.valid_loader) == 0
        if never_validates and not quirks().skipped_validation_repeats_score:
            raise UsageError(f"the validation loader `{self.valid_loader}` needs a period from 1")
        flow.loaders_due(self.loaders, self.loader_periods, epoch=1)
        if self.loader_periods.get(self.valid_loader, 1) > 1:
            self.__explain_stand_in(runner.main_metric)

    def __explain_stand_in(self, metric: str) -> None:
        if quirks().skipped_validation_repeats_score:
            shown = f"`valid_metrics` repeats the last `{metric}`, or at first the first loader's"
        else:
            shown = f"the first loader's `{metric}` is logged as infinite"
        notify(
            f"in an epoch without `{self.valid_loader}`, {shown}, as in this Catalyst. Unlike "
            "there, such an epoch does not count for `best`, early stopping or a plateau"
        )

    def _skips_validation(self, runner: Any) -> bool:
        """With a period of 0, the first loader is the validation loader for good."""
        is_periodic = self.loader_periods.get(self.valid_loader, 1) > 1
        return is_periodic and runner.valid_loader != self.valid_loader

    def on_epoch_start(self, runner: Any) -> None:
        runner.loaders = due = flow.loaders_due(self.loaders, self.loader_periods, runner.epoch)
        runner.valid_loader = self.valid_loader if self.valid_loader in due else next(iter(due))

    def on_epoch_end(self, runner: Any) -> None:
        """Without validation, the first loader stands in, with the worst possible score."""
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


class BatchOverfitCallback(Callback):
    """Repeats each loader's first batch, or as many as are given; a float is a share."""

    def __init__(self, **kwargs: float) -> None:
        super().__init__(CallbackOrder.internal)
        for name, count in kwargs.items():
            if not isinstance(count, int | float):
                raise TypeError(f"the batches of `{name}` must be a number, not {count!r}")
        self.loader_batches = kwargs

    def on_epoch_start(self, runner: Any) -> None:
        limited = served("data.loader", "BatchLimitLoaderWrapper")
        runner.loaders = OrderedDict(
            (name, limited(loader, self.loader_batches.get(name, 1)))
            for name, loader in runner.loaders.items()
        )

    def on_epoch_end(self, runner: Any) -> None:
        limited = served("data.loader", "BatchLimitLoaderWrapper")
        loaders = runner.loaders.items()
        runner.loaders = {key: it.origin if isinstance(it, limited) else it for key, it in loaders}
