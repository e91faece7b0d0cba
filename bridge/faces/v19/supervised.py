"""The ready-made runners of 19.x."""

from collections.abc import Mapping
from typing import Any

import torch

from bridge.errors import UsageError
from bridge.faces.supervised import KeyedForward, name_pair
from bridge.faces.v19.callbacks.checkpoint import CheckpointCallback
from bridge.faces.v19.callbacks.inference import InferCallback
from bridge.faces.v19.experiment import SupervisedExperiment
from bridge.faces.v19.runner import Runner
from bridge.notices import notify
from bridge.runtime.events import sort_by_order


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

    def _batch2device(self, batch: Any, device: Any) -> Any:
        return super()._batch2device(name_pair(batch, self.input_key, self.target_key), device)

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
            callbacks = sort_by_order(callbacks)
            if any(isinstance(callback, CheckpointCallback) for callback in callbacks.values()):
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
        predictions = collector.predictions
        return predictions[self.output_key] if isinstance(self.output_key, str) else predictions

    def __run(self, model: Any, check: bool, **arguments: Any) -> None:
        if model is not None:
            self.model = model
        self.run_experiment(self._default_experiment(model=self.model, **arguments), check=check)


class GanRunner(Runner):
    """Runs the critic on real and fake rows, or the generator alone, as `state.phase` says."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        features_key: str = "features",
        generator_key: str = "generator",
        discriminator_key: str = "discriminator",
    ) -> None:
        super().__init__(model, device)
        self.features_key = features_key
        self.generator_key, self.discriminator_key = generator_key, discriminator_key

    def _batch2device(self, batch: Any, device: Any) -> Any:
        named = {self.features_key: batch[0]} if isinstance(batch, list | tuple) else batch
        return super()._batch2device(named, device)

    def _prepare_for_stage(self, stage: str) -> None:
        super()._prepare_for_stage(stage)
        keys = (self.generator_key, self.discriminator_key)
        self.generator, self.discriminator = (self.model[key] for key in keys)
        needed = ("noise_dim", "discriminator_train_phase", "generator_train_phase")
        if missing := [name for name in needed if getattr(self.state, name, None) is None]:
            raise UsageError(f"GanRunner needs {', '.join(missing)} in `state_params`")

    def forward(self, batch: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        state, real = self.state, batch[self.features_key]
        trains_generator = state.phase == state.generator_train_phase
        if not trains_generator and state.phase not in (None, state.discriminator_train_phase):
            raise UsageError(f"GanRunner knows no phase `{state.phase}`")
        ones = torch.ones(len(real), 1, device=self.device)
        state.input.update(real_targets=ones, fake_targets=torch.zeros_like(ones))
        fake = self.generator(torch.randn(len(real), state.noise_dim, device=self.device))
        judged = self.discriminator(fake if trains_generator else fake.detach())
        outputs = {"fake_features": fake, "fake_logits": judged}
        return outputs if trains_generator else {**outputs, "real_logits": self.discriminator(real)}
