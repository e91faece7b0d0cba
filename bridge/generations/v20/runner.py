"""`Runner`: training, inference and tracing without a config."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from bridge.base.files import replacing
from bridge.callbacks.state_loading import naming_file
from bridge.errors import UsageError
from bridge.generations.experiments.callbacks.inference import outputs_of
from bridge.generations.v20 import components
from bridge.generations.v20.callback import get_original_callback
from bridge.generations.v20.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v20.callbacks.inference import InferCallback
from bridge.generations.v20.core import IStageBasedRunner
from bridge.generations.v20.experiment import Experiment
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.runtime.events import sort_by_order
from bridge.utils.export import require_one_model
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.parameters import get_requires_grad, set_requires_grad
from bridge.utils.seeding import set_global_seed
from bridge.utils.tracing import get_trace_name, trace_model


def _resolve_bool_fp16(fp16: Any) -> Any:
    return {"amp": True} if fp16 is True else fp16 or {}


def _with_loading(callbacks: Any, resume: Any, load_best_on_end: bool = False) -> Any:
    """Tell the checkpoint callback what to load, adding one if there is none."""
    if resume is None and not load_best_on_end:
        return callbacks
    callbacks = sort_by_order(callbacks)
    originals = map(get_original_callback, callbacks.values())
    saver = next(
        (callback for callback in originals if isinstance(callback, CheckpointCallback)), None
    )
    if saver is None:
        saver = callbacks["_loader"] = CheckpointCallback()
    if resume is not None:
        saver.resume = resume
    if load_best_on_end:
        if saver.save_n_best == 0:
            raise UsageError("`load_best_on_end` finds no best epoch with `save_n_best=0`")
        saver.load_on_stage_end = "best_full"
    return callbacks


class Runner(IStageBasedRunner):
    """Subclass it with `_handle_batch`; it computes no loss and steps nothing by itself."""

    _experiment_fn: Any = Experiment

    def __init__(
        self, model: Any = None, device: Any = None, experiment_fn: Any = None, **kwargs: Any
    ) -> None:
        if experiment_fn is not None:
            self._experiment_fn = experiment_fn
        super().__init__(model=model, device=device, **kwargs)

    def train(
        self,
        model: Any,
        criterion: Any = None,
        optimizer: Any = None,
        loaders: Mapping[str, Any] | None = None,
        logdir: Any = None,
        callbacks: Any = None,
        scheduler: Any = None,
        resume: str | None = None,
        num_epochs: int = 1,
        valid_loader: str = "valid",
        main_metric: str = "loss",
        minimize_metric: bool = True,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        checkpoint_data: dict[str, Any] | None = None,
        fp16: Any = None,
        monitoring_params: Mapping[str, Any] | None = None,
        check: bool = False,
        *,
        datasets: Mapping[str, Any] | None = None,
        stage_kwargs: Mapping[str, Any] | None = None,
        distributed: bool = False,
        overfit: bool = False,
        timeit: bool = False,
        load_best_on_end: bool = False,
        initial_seed: int = 42,
    ) -> None:
        """Train up to epoch `num_epochs`; after `resume`, from the saved epoch once more."""
        self.experiment = self.__experiment(
            model,
            state_kwargs,
            stage_kwargs,
            stage="train",
            loaders=loaders,
            callbacks=_with_loading(callbacks, resume, load_best_on_end),
            logdir=logdir,
            criterion=criterion,
            optimizer=optimizer,
            scheduler=scheduler,
            num_epochs=num_epochs,
            valid_loader=valid_loader,
            main_metric=main_metric,
            minimize_metric=minimize_metric,
            verbose=verbose,
            check_run=check,
            checkpoint_data=checkpoint_data,
            distributed_params=_resolve_bool_fp16(fp16),
            initial_seed=initial_seed,
            **_those_set(datasets=datasets, check_time=timeit, overfit=overfit),
            **_those_set(monitoring_params=monitoring_params),
        )
        if quirks().forward_handles_batch:
            self.run_experiment(self.experiment)
        else:
            components.distributed_cmd_run(self.run_experiment, distributed)

    def infer(
        self,
        model: Any,
        loaders: Mapping[str, Any] | None = None,
        callbacks: Any = None,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        fp16: Any = None,
        check: bool = False,
        *,
        datasets: Mapping[str, Any] | None = None,
        logdir: Any = None,
        resume: str | None = None,
        stage_kwargs: Mapping[str, Any] | None = None,
        timeit: bool = False,
        initial_seed: int = 42,
    ) -> None:
        """Run the loaders once in eval mode, for what the callbacks make of them."""
        experiment = self.__experiment(
            model,
            state_kwargs,
            stage_kwargs,
            stage="infer",
            loaders=loaders,
            callbacks=_with_loading(callbacks, resume),
            logdir=logdir,
            verbose=verbose,
            check_run=check,
            distributed_params=_resolve_bool_fp16(fp16),
            initial_seed=initial_seed,
            **_those_set(datasets=datasets, check_time=timeit),
        )
        self.run_experiment(experiment)

    def __experiment(self, model: Any, old_fields: Any, new_fields: Any, **arguments: Any) -> Any:
        if old_fields is not None and new_fields is not None:
            raise UsageError("give either `stage_kwargs` or `state_kwargs`")
        if model is not None:
            self.model = model
        arguments["state_kwargs" if quirks().has_state else "stage_kwargs"] = (
            old_fields or new_fields
        )
        return self._experiment_fn(model=self.model, **arguments)

    @torch.no_grad()
    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        if not quirks().forward_handles_batch:
            raise NotImplementedError(f"{type(self).__name__} has no `predict_batch`; write one")
        return self.forward(self._to_device(batch), **kwargs)  # type: ignore[attr-defined]

    def predict_loader(
        self,
        model: Any = None,
        loader: Any = None,
        resume: str | None = None,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        fp16: Any = None,
        check: bool = False,
        *,
        initial_seed: int = 42,
    ) -> Any:
        """A generator of each batch's prediction; until 20.04.1, all of them as arrays."""
        if loader is None:
            raise UsageError("`predict_loader` needs `loader=`")
        if not quirks().predict_loader_collects:
            if unknown := _those_set(verbose=verbose, state_kwargs=state_kwargs, check=check):
                raise TypeError(f"`predict_loader` of this release has no {', '.join(unknown)}")
            return self.__predictions(model, loader, resume, fp16, initial_seed)
        collector = InferCallback()
        callbacks = _with_loading({"inference": collector}, resume)
        self.infer(model, {"infer": loader}, callbacks, verbose, state_kwargs, fp16, check)
        return outputs_of(collector, getattr(self, "output_key", None))

    @torch.no_grad()
    def __predictions(
        self, model: Any, loader: Any, resume: str | None, fp16: Any, seed: int
    ) -> Iterator[Any]:
        self.model, *_, self.device = components.process_components(
            self.model if model is None else model,
            distributed_params=_resolve_bool_fp16(fp16),
            device=self.device,
        )
        if resume is not None:
            with naming_file(resume):
                components.unpack_checkpoint(components.load_checkpoint(resume), model=self.model)
        if quirks().predict_loader_resets_runner:
            self.experiment = None
            self._prepare_inner_state(stage="infer", model=self.model, device=self.device)
        elif getattr(self.model, "training", False):
            notify("`predict_loader` sets eval mode; this Catalyst predicted in training mode")
        maybe_recursive_call(self.model, "train", mode=False)
        set_global_seed(seed)
        for batch in loader:
            yield self.predict_batch(batch)

    def trace(
        self,
        model: Any = None,
        batch: Any = None,
        logdir: Any = None,
        loader: Any = None,
        method_name: str = "forward",
        mode: str = "eval",
        requires_grad: bool = False,
        fp16: Any = None,
        device: Any = "cpu",
        predict_params: Mapping[str, Any] | None = None,
    ) -> Any:
        """TorchScript of the model as `predict_batch` calls it. With `logdir`, saved there too."""
        if batch is None and loader is None:
            raise UsageError("tracing needs `batch=` or `loader=`")
        if model is not None:
            self.model = model
        if fp16:
            notify("`fp16` has no effect on a trace, which is in full precision")
        batch = next(iter(loader)) if batch is None else batch
        options: Any = {"method_name": method_name, "mode": mode, "requires_grad": requires_grad}
        traced = self.__trace_on(device or self.device or "cpu", batch, predict_params, options)
        if logdir is not None:
            name = get_trace_name(**options)
            with replacing(Path(logdir, "trace", name)) as stream:
                torch.jit.save(traced, stream)
        return traced

    def __trace_on(self, device: Any, batch: Any, predict_params: Any, options: Any) -> Any:
        def predict(stand_in: Any, inputs: Any, **kwargs: Any) -> Any:
            self._model = stand_in
            return self.predict_batch(inputs, **kwargs)

        model, home = require_one_model(self.model, "traced"), self.device
        was_training, trainable = model.training, get_requires_grad(model)
        self.device = device
        try:
            return trace_model(
                model, predict, batch, device=device, predict_params=predict_params, **options
            )
        finally:
            self._model, self.device = model, home
            set_requires_grad(model.train(was_training), trainable)


def _those_set(**arguments: Any) -> dict[str, Any]:
    """Not every release's experiment, nor a user's subclass of it, takes these."""
    return {name: value for name, value in arguments.items() if value}
