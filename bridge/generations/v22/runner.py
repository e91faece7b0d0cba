"""`Runner`: an experiment given as the arguments of `train`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from bridge.callbacks.packing import load_weights
from bridge.callbacks.state_loading import naming_file
from bridge.generations.runners.arguments import DefaultLoggers, FlagCallbacks, TrainArguments
from bridge.generations.runners.callbacks.best import ranking_to_load_by
from bridge.generations.runners.scaling import flags_beside_engine
from bridge.generations.runners.state import RunnerState
from bridge.generations.v22.callback import ICheckpointCallback
from bridge.generations.v22.callbacks.best import BestWeightsKeeper
from bridge.generations.v22.callbacks.checkpoint import CheckpointCallback, restore
from bridge.generations.v22.callbacks.flow import BatchOverfitCallback, CheckRunCallback
from bridge.generations.v22.callbacks.progress import ProfilerCallback, TimerCallback, TqdmCallback
from bridge.generations.v22.checkpoints import load_checkpoint
from bridge.generations.v22.core import IRunner, IRunnerError
from bridge.generations.v22.engines import get_available_engine
from bridge.generations.v22.loggers import ConsoleLogger, CSVLogger, TensorboardLogger
from bridge.generations.v22.misc import callbacks_of_kind, has_callback, sort_callbacks_by_order
from bridge.notices import notify
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed

_FLAG_CALLBACKS = FlagCallbacks(
    TqdmCallback, TimerCallback, CheckRunCallback, BatchOverfitCallback, ProfilerCallback
)
_LOGGERS = DefaultLoggers(ConsoleLogger, CSVLogger, TensorboardLogger)


class Runner(TrainArguments, IRunner):
    """Subclass it with `handle_batch`, then call `train`."""

    __flags_in_force: Any = None

    @property
    def hparams(self) -> Mapping[str, Any]:
        return self._hparams or {}

    @property
    def num_epochs(self) -> int:
        return self._num_epochs

    def get_engine(self) -> Any:
        return self._engine or self.engine or get_available_engine()

    def get_loaders(self) -> Mapping[str, Any]:
        return self._loaders

    def get_model(self) -> Any:
        return self.model if self._model is None else self._model

    def get_criterion(self) -> Any:
        return self._criterion

    def get_optimizer(self, model: Any) -> Any:
        return self._optimizer

    def get_scheduler(self, optimizer: Any) -> Any:
        return self._scheduler

    def get_loggers(self) -> dict[str, Any]:
        return _LOGGERS.added_to(self._loggers, self._logdir)

    def get_callbacks(self) -> Any:
        """The given callbacks, then those that the flags and the logdir ask for."""
        callbacks = sort_callbacks_by_order(self._callbacks)
        _FLAG_CALLBACKS.add_to(callbacks, self, self._profile)
        ranking = (self._valid_loader, self._valid_metric, self._minimize_valid_metric)
        if self._logdir is not None and not has_callback(callbacks, ICheckpointCallback):
            folder = os.path.join(self._logdir, "checkpoints")
            best = self._load_best_on_end
            callbacks["_checkpoint"] = CheckpointCallback(folder, *ranking, load_best_on_end=best)
        elif self._load_best_on_end:
            self.__add_keeper(callbacks, ranking)
        return callbacks

    def __add_keeper(self, callbacks: Any, given: tuple[Any, Any, Any]) -> None:
        savers = [
            saver for saver in callbacks_of_kind(callbacks, CheckpointCallback) if saver._is_ranked
        ]
        if not any(saver.load_best_on_end for saver in savers):
            of_savers = [
                (saver.loader_key, str(saver.metric_key), saver._minimize) for saver in savers
            ]
            if ranking := ranking_to_load_by(*given, of_savers):
                callbacks["_best"] = BestWeightsKeeper(*ranking)

    def on_experiment_start(self, runner: RunnerState) -> None:
        super().on_experiment_start(runner)
        if self._resume is not None:
            notify(f"`train(resume=...)` loads {self._resume}; Catalyst 22 ignored it")
            restore(self, self._resume)

    def __choose_engine(self, given: Any, **flags: bool) -> Any:
        engine, self._engine_flags = given or self.engine, ()
        if engine is None:
            self.__flags_in_force = flags
            return get_available_engine(**flags)
        if given is not None or flags != self.__flags_in_force:
            self._engine_flags = flags_beside_engine(flags)
        return engine

    def train(
        self,
        *,
        loaders: Mapping[str, Any],
        model: Any = None,
        engine: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        callbacks: Any = None,
        loggers: Mapping[str, Any] | None = None,
        seed: int = 42,
        hparams: Mapping[str, Any] | None = None,
        num_epochs: int = 1,
        logdir: str | os.PathLike[str] | None = None,
        resume: str | None = None,
        valid_loader: str | None = None,
        valid_metric: str | None = None,
        minimize_valid_metric: bool | None = None,
        verbose: bool = False,
        timeit: bool = False,
        check: bool = False,
        overfit: bool = False,
        profile: bool = False,
        load_best_on_end: bool = False,
        cpu: bool = False,
        fp16: bool = False,
        ddp: bool = False,
    ) -> None:
        """Run the loaders in order for `num_epochs`, under a Lightning Trainer."""
        self._engine = self.__choose_engine(engine, cpu=cpu, fp16=fp16, ddp=ddp)
        self._model = self.model if model is None else model
        self._criterion, self._optimizer, self._scheduler = criterion, optimizer, scheduler
        self._loaders, self._callbacks, self._loggers = loaders, callbacks, loggers
        self._seed, self._hparams, self._num_epochs = seed, hparams, num_epochs
        self._logdir, self._resume, self._load_best_on_end = logdir, resume, load_best_on_end
        self._valid_loader, self._valid_metric = valid_loader, valid_metric
        self._minimize_valid_metric = minimize_valid_metric
        self._verbose, self._timeit, self._profile = verbose, timeit, profile
        self._check, self._overfit = check, overfit
        self.run()

    @torch.no_grad()
    def predict_loader(
        self,
        *,
        loader: Any,
        model: Any = None,
        engine: Any = None,
        seed: int = 42,
        resume: str | None = None,
        cpu: bool = False,
        fp16: bool = False,
    ) -> Iterator[Any]:
        """Yield `predict_batch` of each batch, in eval mode. No event fires."""
        self.engine = engine or get_available_engine(cpu, fp16)
        self.model = self._model_or_own(model)
        if resume is not None:
            with naming_file(resume):
                load_weights(load_checkpoint(resume), self.model)
        self.model = maybe_recursive_call(self.model, self.engine.prepare)
        maybe_recursive_call(self.model, "train", mode=False)
        set_global_seed(seed)
        for batch in self.engine.prepare(loader):
            yield self.predict_batch(batch)

    def evaluate_loader(
        self,
        loader: Any,
        callbacks: Any = None,
        model: Any = None,
        engine: Any = None,
        seed: int = 42,
        verbose: bool = False,
    ) -> dict[str, Any]:
        """Run one loader as `valid`, without criterion, optimizer or logdir; return its metrics."""
        callbacks = sort_callbacks_by_order(callbacks)
        if has_callback(callbacks, ICheckpointCallback):
            raise IRunnerError("`evaluate_loader` takes no checkpoint callback")
        self.train(
            loaders={"valid": loader},
            model=self._model_or_own(model),
            engine=engine,
            callbacks=callbacks,
            seed=seed,
            valid_loader="valid",
            verbose=verbose,
        )
        return self.loader_metrics
