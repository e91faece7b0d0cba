"""`Runner`: an experiment of one stage, given as the arguments of `train`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from bridge.callbacks.state_loading import naming_file
from bridge.generations.runners.arguments import TrainArguments
from bridge.generations.runners.callbacks.best import ranking_to_load_by
from bridge.generations.runners.misc import callbacks_of_kind, has_callback
from bridge.generations.runners.scaling import flags_beside_engine
from bridge.generations.v21.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v21.callbacks.loading import BestWeightsKeeper, set_resume
from bridge.generations.v21.core import IRunner, RunnerError
from bridge.generations.v21.engines import get_available_engine
from bridge.generations.v21.loaders import are_loader_params, loaders_from
from bridge.generations.v21.release import quirks
from bridge.generations.v21.runners.defaults import add_default_callbacks, with_default_loggers
from bridge.notices import notify
from bridge.runtime.events import sort_by_order
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed


def _made(given: Any, kind: type, *arguments: Any) -> Any:
    """`train` takes each component, or a function that makes it."""
    return given(*arguments) if callable(given) and not isinstance(given, kind) else given


class Runner(TrainArguments, IRunner):
    """Subclass it with `handle_batch`, then call `train`."""

    _trial: Any = None
    _stage = "stage"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._model = self.model
        self._engine = self.__own_engine = self.engine

    @property
    def name(self) -> str:
        return "experiment" + ("" if self._trial is None else f"_{self._trial.number}")

    @property
    def hparams(self) -> Mapping[str, Any]:
        return getattr(self._trial, "params", {}) if self._hparams is None else self._hparams

    @property
    def stages(self) -> list[str]:
        return [self._stage]

    def get_stage_len(self, stage: str) -> int:
        return self._num_epochs

    def get_trial(self) -> Any:
        return self._trial

    def get_engine(self) -> Any:
        return self._engine or get_available_engine()

    def get_loggers(self) -> dict[str, Any]:
        return with_default_loggers(self._loggers, self._logdir)

    def get_loaders(self, stage: str) -> Mapping[str, Any]:
        if are_loader_params(self._loaders):
            self._loaders = loaders_from(self._loaders, self.seed)
        return self._loaders

    def get_model(self, stage: str) -> Any:
        return _made(self._model, nn.Module)

    def get_criterion(self, stage: str) -> Any:
        return _made(self._criterion, nn.Module)

    def get_optimizer(self, stage: str, model: Any) -> Any:
        return _made(self._optimizer, Optimizer, model)

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        return _made(self._scheduler, LRScheduler, optimizer)

    def get_callbacks(self, stage: str) -> Any:
        """The given callbacks, then those that the flags and the logdir ask for."""
        callbacks = sort_by_order(self._callbacks)
        add_default_callbacks(callbacks, self, self.__default_saver)
        if self._load_best_on_end and "_checkpoint" not in callbacks:
            self.__add_keeper(callbacks)
        return callbacks

    def __default_saver(self, folder: str) -> CheckpointCallback:
        if self._load_best_on_end and not quirks().loads_best_on_end:
            notify("`load_best_on_end` loads the best epoch; in this release it did nothing")
        ranking = self._valid_loader, self._valid_metric, self._minimize_valid_metric
        reload = "best" if self._load_best_on_end else None
        return CheckpointCallback(folder, *ranking, load_on_stage_end=reload)

    def __add_keeper(self, callbacks: Any) -> None:
        savers = [
            saver for saver in callbacks_of_kind(callbacks, CheckpointCallback) if saver.metric_key
        ]
        if not any(saver.load_on_stage_end in ("best", "best_full") for saver in savers):
            given = self._valid_loader, self._valid_metric, self._minimize_valid_metric
            of_savers = [
                (saver.loader_key, str(saver.metric_key), saver.minimize) for saver in savers
            ]
            if ranking := ranking_to_load_by(*given, of_savers):
                callbacks["_best"] = BestWeightsKeeper(*ranking)

    def __choose_engine(self, given: Any, **flags: bool) -> Any:
        self._engine_flags = () if given is None else flags_beside_engine(flags)
        if given is None and self.__own_engine is not None and not any(flags.values()):
            notify("the runner keeps the engine that it was made with; Catalyst replaced it")
            return self.__own_engine
        return given or get_available_engine(**flags)

    def train(
        self,
        *,
        loaders: Mapping[str, Any],
        model: Any = None,
        engine: Any = None,
        trial: Any = None,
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
        minimize_valid_metric: bool = True,
        verbose: bool = False,
        timeit: bool = False,
        check: bool = False,
        overfit: bool = False,
        profile: bool = False,
        load_best_on_end: bool = False,
        fp16: bool = False,
        amp: bool = False,
        apex: bool = False,
        ddp: bool = False,
    ) -> None:
        """Run the loaders in order for `num_epochs`, as the stage `train`."""
        self._engine = self.__choose_engine(engine, fp16=fp16, ddp=ddp, amp=amp, apex=apex)
        self._stage, self._model = "train", self.model if model is None else model
        self._criterion, self._optimizer, self._scheduler = criterion, optimizer, scheduler
        self._loaders, self._callbacks, self._loggers = loaders, callbacks, loggers
        self._trial, self._seed, self._hparams, self._num_epochs = trial, seed, hparams, num_epochs
        self._logdir, self._load_best_on_end = logdir, load_best_on_end
        self._valid_loader, self._valid_metric = valid_loader, valid_metric
        self._minimize_valid_metric = minimize_valid_metric
        self._verbose, self._timeit, self._profile = verbose, timeit, profile
        self._check, self._overfit = check, overfit
        set_resume(self, resume)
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
        fp16: bool = False,
        amp: bool = False,
        apex: bool = False,
        ddp: bool = False,
    ) -> Iterator[Any]:
        """Yield `predict_batch` of each batch, in eval mode. No event fires."""
        if engine is not None or self.engine is None or fp16 or amp or apex or ddp:
            self.engine = self.__choose_engine(engine, fp16=fp16, ddp=ddp, amp=amp, apex=apex)
        self.model = self.engine.sync_device(self._model_or_own(model))
        if resume is not None:
            with naming_file(resume):
                self.engine.unpack_checkpoint(self.engine.load_checkpoint(resume), model=self.model)
        maybe_recursive_call(self.model, "train", mode=False)
        set_global_seed(seed)
        yield from map(self.predict_batch, loader)

    def evaluate_loader(
        self,
        loader: Any,
        callbacks: Any = None,
        model: Any = None,
        seed: int = 42,
        verbose: bool = False,
    ) -> dict[str, Any]:
        """Run one loader as `valid`, without criterion, optimizer or logdir; return its metrics."""
        if has_callback(sort_by_order(callbacks), CheckpointCallback):
            raise RunnerError("`evaluate_loader` takes no checkpoint callback")
        self.train(
            loaders={"valid": loader},
            model=self._model_or_own(model),
            callbacks=callbacks,
            seed=seed,
            valid_loader="valid",
            verbose=verbose,
        )
        return self.loader_metrics
