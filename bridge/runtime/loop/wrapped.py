"""A runner as a LightningModule for the user's own Trainer."""

import inspect
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from bridge.errors import UnsupportedError, UsageError
from bridge.runtime.components import as_one_module
from bridge.runtime.coordination import sync_points
from bridge.runtime.fast_path import RuntimeCallback
from bridge.runtime.loop import trainer_checkpoints
from bridge.runtime.loop.given_data import GivenData
from bridge.runtime.loop.launch import capture_stage
from bridge.runtime.loop.module import StageModule
from bridge.runtime.loop.trainer_checkpoints import ResumableState
from bridge.runtime.stage import is_training_loader


class WrappedRunner(StageModule):
    """What `bridge.wrap` returns; its arguments are the same."""

    def __init__(self, runner: Any, **train_arguments: Any) -> None:
        method = "train" if train_arguments or not hasattr(runner, "run") else "run"
        if not hasattr(runner, method) or not hasattr(runner, "_run_event"):
            name = type(runner).__name__
            raise UsageError(f"{name} is not a Catalyst runner that has `{method}`")
        has_own_epochs = method == "run" or "num_epochs" in train_arguments
        super().__init__(None, epochs_from_trainer=not has_own_epochs)
        self._call = runner, method, train_arguments
        self._has_own_loaders = method == "run" or bool(
            {"loaders", "datasets"} & {*train_arguments}
        )
        self._resumable: ResumableState | None = None
        self._final_state: dict[str, Any] | None = None
        self._weights_to_load: Mapping[str, Any] | None = None
        self._runs_on_given_loaders = False
        self._data: GivenData | None = None
        self.model = as_one_module(train_arguments.get("model", getattr(runner, "model", None)))
        if self._has_own_loaders:
            self._take_stage({})
        self._builds_its_model = self.model is None

    def _take_stage(self, loaders: dict[str, Any]) -> None:
        """Call the runner up to where it would start training, on these loaders or on its own."""
        runner, method, arguments = self._call
        if loaders:
            arguments = arguments | {"loaders": loaders} | _without_validation(runner, loaders)
        self.stage = capture_stage(runner, lambda: getattr(runner, method)(**arguments))
        self.model = as_one_module(self.stage.model)
        self._was_started, self._runs_on_given_loaders = False, bool(loaders)

    # Data

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), _TellRunnerOfException()]

    def setup(self, stage: str) -> None:
        if self._open_session is None:
            self._data = GivenData(self.trainer)
            self._open_stage()

    def _open_stage(self) -> None:
        assert self._data is not None and self.trainer.state.fn is not None
        call, earlier_model = self.trainer.state.fn.value, self.model
        self._evaluation_loaders, self._metric_prefixes = None, {}
        if call == "fit":
            self._take_training_data(self._data)
        else:
            self._take_evaluation_data(self._data, call)
        super().setup(call)
        self._session.prepare_batch = self._data.batch_hooks()
        weights, self._weights_to_load = self._weights_to_load, None
        if weights is None and self._builds_its_model and earlier_model is not None:
            weights = {f"model.{key}": value for key, value in earlier_model.state_dict().items()}
        if weights is not None:  # the module keeps its weights when the runner builds a new model
            super().load_state_dict(weights)

    def _take_training_data(self, data: GivenData) -> None:
        _, method, arguments = self._call
        self._resumable = self._final_state = None
        training, validation = data.training_loader(), data.evaluation_loaders()
        if not (training or self._has_own_loaders):
            fix = "give `fit` a loader or a datamodule, or `bridge.wrap` its `loaders`"
            raise UsageError("there is no loader to train on", fix=fix)
        if not (training or validation):
            if self._runs_on_given_loaders:
                self._take_stage({})
            return
        if method == "run" or "datasets" in arguments:
            fix = "call `trainer.fit(module)`, or wrap it with the arguments of `train`"
            raise UnsupportedError("this runner builds its own loaders", fix=fix)
        # As for any module, what the Trainer is given replaces the module's own of that kind.
        own = (arguments.get("loaders") or {}).items()
        training = training or {key: loader for key, loader in own if is_training_loader(key)}
        validation = validation or {
            key: loader for key, loader in own if not is_training_loader(key)
        }
        self._take_stage(training | validation)

    def _take_evaluation_data(self, data: GivenData, call: str) -> None:
        loaders, has_stage = data.evaluation_loaders(), "stage" in vars(self)
        if not loaders and (call == "test" or not has_stage):
            fix = f"call `trainer.{call}(module, loader)`, or give it a datamodule that has one"
            raise UsageError(f"there is no loader to {call} on", fix=fix)
        if not has_stage:
            self._take_stage(loaders)
        self._evaluation_loaders = loaders or None
        if call == "test":
            self._metric_prefixes = {name: name.replace("valid", "test", 1) for name in loaders}

    # Checkpoints

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """A runner that builds its own model gets the weights once it has."""
        if self.model is None:
            self._weights_to_load, state_dict = state_dict, {}
        return super().load_state_dict(state_dict, *args, **kwargs)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._data is None:  # `load_from_checkpoint`
            return
        datamodule = self._data.datamodule
        if datamodule is not None and (state := checkpoint.get(type(datamodule).__qualname__)):
            # Lightning would restore it only after the runner has taken its loaders.
            datamodule.load_state_dict(state)
            super().detach_stage()
            self._open_stage()
        if self._fitting:
            salt = trainer_checkpoints.salt_of_resumable(checkpoint)
            self._resumable = ResumableState(self, self.stage, self._session, salt)
            self._resumable.restore(checkpoint)

    def on_fit_start(self) -> None:
        if self._resumable is None:
            if self.trainer.current_epoch:
                raise UnsupportedError(
                    "this Trainer has run already, and the runner's counters would start over",
                    fix="use a new Trainer; to go on, give it the last checkpoint as `ckpt_path`",
                )
            self._resumable = ResumableState(self, self.stage, self._session)
        super().on_fit_start()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer_checkpoints.make_rates_plain(checkpoint)
        is_weights_only = "optimizer_states" not in checkpoint
        if not is_weights_only and (state := self._final_state or self._capture()):
            checkpoint[trainer_checkpoints.KEY] = state

    def _capture(self) -> dict[str, Any] | None:
        end = self._last_epoch_end
        if self._resumable is None or end is None or not end.is_whole:
            return None
        return self._resumable.capture(end)

    def _end_stage(self) -> None:
        self._final_state = self._capture()  # for `trainer.save_checkpoint` after the fit
        super()._end_stage()

    def detach_stage(self) -> None:
        self._resumable = self._data = None
        super().detach_stage()


def _without_validation(runner: Any, loaders: Mapping[str, Any]) -> dict[str, str]:
    """19.x and 20.x rank their epochs by `valid`, which a datamodule need not have."""
    parameter = inspect.signature(runner.train).parameters.get("valid_loader")
    needs_valid = parameter is not None and parameter.default == "valid"
    return {"valid_loader": "train"} if needs_valid and list(loaders) == ["train"] else {}


class _TellRunnerOfException(RuntimeCallback):
    """Under the user's Trainer no runner's `run` is on the stack to catch an exception."""

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if not isinstance(pl_module, StageModule):
            return
        sync_points.leave(exception)
        try:
            if pl_module.in_progress:
                pl_module.stage.fail(exception)
        except BaseException as raised:
            if raised is not exception:  # that one, Lightning raises after its own clean-up
                raise
        finally:
            pl_module.in_progress = False
            pl_module.detach_stage()
