"""What the `Runner`s of 21.x and 22.x make of the arguments of `train`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from bridge.errors import UsageError
from bridge.generations.runners.core import BaseRunner
from bridge.generations.runners.misc import has_callback


class TrainArguments(BaseRunner):
    """The arguments of the latest `train`, under the names that subclasses know them by."""

    _engine: Any = None
    _loaders: Any = None
    _model: Any = None
    _criterion: Any = None
    _optimizer: Any = None
    _scheduler: Any = None
    _callbacks: Any = None
    _loggers: Any = None
    _hparams: Any = None
    _logdir: Any = None
    _resume: Any = None
    _valid_loader: Any = None
    _valid_metric: Any = None
    _minimize_valid_metric: Any = None
    _seed = 42
    _num_epochs = 1
    _verbose = _timeit = _check = _overfit = _profile = _load_best_on_end = False

    @property
    def seed(self) -> int:
        return self._seed

    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `predict_batch`; write one")

    def _model_or_own(self, model: Any) -> Any:
        if model is None and self.model is None:
            raise UsageError("the runner has no model", fix="pass `model=`")
        return self.model if model is None else model


class DefaultLoggers(NamedTuple):
    """A generation's classes."""

    console: type
    csv: type
    tensorboard: type

    def added_to(
        self, given: Mapping[str, Any] | None, logdir: Any, csv_in_subfolder: bool = True
    ) -> dict[str, Any]:
        """The given loggers, then the console and, with a logdir, CSV and TensorBoard."""
        loggers = dict(given or {})
        if not has_callback(loggers, self.console):
            loggers["_console"] = self.console()
        if logdir is not None and not has_callback(loggers, self.csv):
            loggers["_csv"] = self.csv(logdir, use_logdir_postfix=csv_in_subfolder)
        if logdir is not None and not has_callback(loggers, self.tensorboard):
            loggers["_tensorboard"] = self.tensorboard(logdir, use_logdir_postfix=True)
        return loggers


class FlagCallbacks(NamedTuple):
    """A generation's class for each flag."""

    verbose: type
    timeit: type
    check: type
    overfit: type
    profile: type

    def add_to(self, callbacks: dict[Any, Any], runner: BaseRunner, profiles: bool) -> None:
        """Add one for each flag of the runner that is set, unless there is one of its kind."""
        for flag, key, kind in (
            ("_verbose", "_verbose", self.verbose),
            ("_timeit", "_timer", self.timeit),
            ("_check", "_check", self.check),
            ("_overfit", "_overfit", self.overfit),
        ):
            if getattr(runner, flag) and not has_callback(callbacks, kind):
                callbacks[key] = kind()
        if profiles and not has_callback(callbacks, self.profile):
            logdir = getattr(runner, "_logdir", None)
            folder = None if logdir is None else os.path.join(logdir, "tb_profile")
            callbacks["_profile"] = self.profile(tensorboard_path=folder)
