"""The ready-made runner of 19.x."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from bridge.base.files import replacing
from bridge.errors import UsageError
from bridge.generations.common.batches import name_members
from bridge.generations.common.supervised import KeyedForward, name_bare_input
from bridge.generations.experiments.callbacks.inference import outputs_of
from bridge.generations.experiments.tracing import trace_with_runner
from bridge.generations.v19.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v19.callbacks.inference import InferCallback
from bridge.generations.v19.defaults import members
from bridge.generations.v19.experiment import SupervisedExperiment, arrange
from bridge.generations.v19.release import quirks
from bridge.generations.v19.runner import Runner
from bridge.notices import notify
from bridge.utils.devices import get_device
from bridge.utils.tracing import get_trace_name


def _apex_params(fp16: Any) -> Any:
    return {"opt_level": "O1"} if fp16 is True else fp16


class SupervisedRunner(KeyedForward, Runner):
    """Features in, logits out; `train`, `infer` and `predict_loader` need no config."""

    _default_experiment: Any = SupervisedExperiment

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_key: Any = "features",
        output_key: Any = "logits",
        input_target_key: str = "targets",
    ) -> None:
        super().__init__(model=model, device=device)
        self.input_key, self.output_key, self.target_key = input_key, output_key, input_target_key
        self._choose_processing()

    def _model_keys(self) -> tuple[Any, Any]:
        return self.input_key, self.output_key

    def _target_name(self) -> str:
        return self.target_key

    def _batch2device(self, batch: Any, device: Any) -> Any:
        named = name_members(batch, self.input_key, self.target_key, self.model)
        return super()._batch2device(named, device)

    def _run_batch_train_step(self, batch: Any) -> None:
        super()._run_batch_train_step(batch)
        name_bare_input(self, self.state, quirks().forward_method)

    def train(
        self,
        model: Any,
        criterion: Any,
        optimizer: Any,
        loaders: Mapping[str, Any],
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
    ) -> None:
        """Train for `num_epochs`; after `resume`, for that many more."""
        if len(loaders) == 1:
            (valid_loader,) = loaders
            notify(f"`{valid_loader}` is the only loader, so it also chooses the best epoch")
        if resume is not None:
            callbacks = arrange(callbacks)
            if any(isinstance(callback, CheckpointCallback) for callback in members(callbacks)):
                state_kwargs = {**(state_kwargs or {}), "resume": resume}
            else:
                callbacks["loader"] = CheckpointCallback(resume=resume)
        self.__run(
            model,
            check,
            stage="train",
            loaders=loaders,
            callbacks=callbacks,
            logdir=logdir,
            criterion=criterion,
            optimizer=optimizer,
            scheduler=scheduler,
            num_epochs=num_epochs,
            valid_loader=valid_loader,
            main_metric=main_metric,
            minimize_metric=minimize_metric,
            verbose=verbose,
            state_kwargs=state_kwargs,
            checkpoint_data=checkpoint_data,
            distributed_params=_apex_params(fp16),
            monitoring_params=monitoring_params,
        )

    def infer(
        self,
        model: Any,
        loaders: Mapping[str, Any],
        callbacks: Any = None,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        fp16: Any = None,
        check: bool = False,
    ) -> None:
        """Run the loaders once in eval mode, for what the callbacks make of them."""
        self.__run(
            model,
            check,
            stage="infer",
            loaders=loaders,
            callbacks=callbacks,
            verbose=verbose,
            state_kwargs=state_kwargs,
            distributed_params=_apex_params(fp16),
        )

    def predict_loader(
        self,
        model: Any,
        loader: Any,
        resume: str | None = None,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        fp16: Any = None,
        check: bool = False,
    ) -> Any:
        """The outputs for a whole loader: an array, or with several output keys a dict of them."""
        collector = InferCallback()
        callbacks: dict[str, Any] = {"inference": collector}
        if resume is not None:
            callbacks["loader"] = CheckpointCallback(resume=resume)
        options = {"verbose": verbose, "state_kwargs": state_kwargs, "fp16": fp16, "check": check}
        self.infer(model=model, loaders={"infer": loader}, callbacks=callbacks, **options)
        return outputs_of(collector, self.output_key)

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
        """TorchScript of a method, traced on `batch` or the loader's first; saved in `trace/`."""
        if batch is None and loader is None:
            raise UsageError("`trace` needs a `batch` or a `loader`")
        if model is not None:
            self.model = model
        apex = _apex_params(fp16) or None
        level = apex["opt_level"] if isinstance(apex, Mapping) else apex
        how: Any = {"method_name": method_name, "mode": mode, "requires_grad": requires_grad}
        traced = trace_with_runner(
            model=self.model,
            runner=self,
            batch=next(iter(loader)) if batch is None else batch,
            opt_level=level,
            device=device or self.device or get_device(),
            predict_params=predict_params,
            **how,
        )
        if logdir is not None:
            name = get_trace_name(opt_level=level, **how)
            with replacing(Path(logdir, "trace", name)) as stream:
                torch.jit.save(traced, stream)
        return traced

    def __run(self, model: Any, check: bool, **arguments: Any) -> None:
        if model is not None:
            self.model = model
        self.run_experiment(self._default_experiment(model=self.model, **arguments), check=check)
