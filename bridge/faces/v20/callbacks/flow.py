"""Callbacks that choose which loaders run, and where another callback is on."""

import math
from collections import OrderedDict
from typing import Any

from bridge.callbacks import flow
from bridge.errors import UsageError, suggest
from bridge.faces.v20.callback import Callback, CallbackOrder, CallbackWrapper
from bridge.faces.v20.release import quirks
from bridge.faces.v20.served import served
from bridge.notices import notify


class ControlFlowCallback(CallbackWrapper):
    """Holds back loader and batch events, by the first rule that is given."""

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
        if sum(rule is not None for rule in (*rules, filter_fn)) > 1:
            notify("ControlFlowCallback follows only the first of its rules, as in Catalyst")
        self.__gate = flow.choose_gate(*rules)
        self.filter_fn: Any = self.__ask_gate
        if self.__gate is None:
            self.filter_fn = flow.as_filter(filter_fn, ("stage", "epoch", "loader"))

    def __ask_gate(self, stage: str, epoch: int, loader: str) -> bool:
        assert self.__gate is not None
        return self.__gate(epoch, loader) != quirks().filter_fn_excludes

    def on_loader_start(self, runner: Any) -> None:
        epoch = runner.global_epoch if self.use_global_epochs else runner.epoch
        answer = bool(self.filter_fn(runner.stage, epoch, runner.loader_key))
        self._is_enabled = answer != quirks().filter_fn_excludes
        super().on_loader_start(runner)

    def on_loader_end(self, runner: Any) -> None:
        super().on_loader_end(runner)
        self._is_enabled = True


class PeriodicLoaderCallback(Callback):
    """Runs each named loader only in the epochs that its period divides."""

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

    def on_epoch_start(self, runner: Any) -> None:
        runner.loaders = due = flow.loaders_due(self.loaders, self.loader_periods, runner.epoch)
        runner.valid_loader = self.valid_loader if self.valid_loader in due else next(iter(due))

    def on_epoch_end(self, runner: Any) -> None:
        """Without validation, the first loader stands in, with the worst possible score."""
        validated, name = self.valid_loader in runner.loaders, runner.main_metric
        if not quirks().skipped_validation_repeats_score:
            if not validated:
                worst = math.inf if runner.minimize_metric else -math.inf
                runner.epoch_metrics[f"{runner.valid_loader}_{name}"] = worst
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
