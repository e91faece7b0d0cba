"""A stage as a LightningModule: Lightning's hooks, turned into the steps of a `Stage`."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import nn

from bridge.base.numbers import as_number
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import fast_path, internals
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.components import as_one_module, optimizers_in
from bridge.runtime.continuing.progress import EpochEnd, Progress
from bridge.runtime.loop import requirements, runner_files
from bridge.runtime.loop.loader_sequence import IDLE, LoaderSequence
from bridge.runtime.loop.mid_epoch import keeping_rates
from bridge.runtime.loop.plan import Plan, split_loaders
from bridge.runtime.loop.session import Session
from bridge.runtime.loop.user_code import runs_user_code
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage, is_training_loader

_Outputs = dict[str, torch.Tensor] | None
_UNLIMITED = -1
_LIGHTNINGS_DEFAULT_EPOCHS = 1000


class _ValidationEnd(fast_path.RuntimeCallback):
    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        pl_module.finish_validation()

    on_test_epoch_end = on_validation_epoch_end


class StageModule(internals.LeanModule):
    """Runs one stage of a Catalyst runner under a Trainer, with manual optimisation.

    `fit` runs the stage. So does `validate`, an epoch a call, if the stage does not train.
    Otherwise `validate` and `test` run their loaders outside any epoch.
    """

    stage: Stage
    model: nn.Module | None

    def __init__(
        self, stage: Stage | None, *, epochs_from_trainer: bool, batch_mode: BatchMode | None = None
    ) -> None:
        """Without a stage, a subclass sets one before `setup`."""
        super().__init__()
        self.automatic_optimization = False
        if stage is not None:
            self.stage = stage
        self.model = None if stage is None else as_one_module(stage.model)
        self.batch_mode = batch_mode
        self.in_progress = False
        """The stage has started, and has not ended."""
        self.progress: Progress | None = None
        self._epochs_from_trainer = epochs_from_trainer
        self._was_started = self._has_validated = False
        self._evaluation_loaders: Mapping[str, Any] | None = None
        """Those of `validate` or `test`, in place of the stage's own."""
        self._metric_prefixes: Mapping[str, str] = {}
        self._open_session: Session | None = None
        self._plan: Plan | None = None
        self._last_epoch_end: EpochEnd | None = None
        """None before the first epoch, and while one is under way."""
        self._is_progress_saved = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        assert self.model is not None, "the runner builds its model when the Trainer starts"
        return self.model(*args, **kwargs)

    @property
    def backbone(self) -> Any:
        """For Lightning's `BackboneFinetuning`."""
        return self.model.backbone  # type: ignore[union-attr]

    @property
    def _session(self) -> Session:
        assert self._open_session is not None
        return self._open_session

    @property
    def _fitting(self) -> bool:
        return self.trainer.state.fn == "fit"

    @property
    def _runs_epochs(self) -> bool:
        return self._fitting or (self._evaluation_loaders is None and not self.stage.trains)

    # The stage

    def configure_callbacks(self) -> list[Callback]:
        """The first hook of a run."""
        requirements.refuse_unfit_trainer(self.trainer)
        # Until `setup`, or Lightning would refuse to leave clipping and accumulation to us.
        self.automatic_optimization = True
        return []

    @runs_user_code
    def setup(self, stage: str) -> None:
        self.automatic_optimization = False
        if self._open_session is not None:
            return  # a callback asked for the data early
        if self.stage.is_outdated:
            raise UnsupportedError(
                "this module's runner has been wrapped or trained with other arguments since",
                fix="make a runner for each module",
            )
        self.batch_mode = self.batch_mode or self.stage.scaling.batch_mode()
        session = self._open_session = Session(self, self.stage, self.batch_mode)
        session.lead_callbacks(_ValidationEnd())
        given_model = self.model
        if self._fitting or not self._was_started or (self._runs_epochs and not self.in_progress):
            session.replicas.before_start()
            if self.progress is not None:
                self.progress.take_logdir()
            self._start_stage()
            session.replicas.after_start()
        session.register_components()
        session.host.keeps_curves = self._runs_epochs
        requirements.check_callbacks_have_model(self.trainer, given_model, self.model)
        if self._fitting:
            self._has_validated = False
            requirements.check_stage(self.trainer, self.stage, session.limits.max_steps)
            if self.stage.is_one_of_several:
                session.limits.validate_within(math.ceil(self.stage.epochs_left))
        if self._fitting and self.progress is not None:
            self.progress.begin(self, session.limits, session.host.reporter)

    def _start_stage(self) -> None:
        self._plan, self._last_epoch_end, self._was_started = None, None, True
        earlier_weights.note_stage(self.stage.runner, self.stage.title)
        self.in_progress = self._runs_epochs
        self.stage.start(self._imposed_epochs() if self._fitting else None)

    def _imposed_epochs(self) -> int | None:
        """The Trainer's number of epochs, if it replaces the runner's."""
        limit = self.trainer.max_epochs
        if self._epochs_from_trainer:
            return sys.maxsize if limit == _UNLIMITED else limit
        if limit in (None, _UNLIMITED, _LIGHTNINGS_DEFAULT_EPOCHS):
            if limit == _LIGHTNINGS_DEFAULT_EPOCHS or self._session.limits.max_steps > 0:
                notify("the run ends after the runner's own `num_epochs` at the latest")
            return None
        if (own := self.stage.num_epochs) != limit:
            notify(f"the Trainer's max_epochs={limit} replaces num_epochs={own}")
        return limit

    def on_fit_start(self) -> None:
        self._announce_epochs_left(epochs_done=self.trainer.current_epoch)

    def _announce_epochs_left(self, epochs_done: int) -> None:
        trainer, left = self.trainer, math.ceil(self.stage.epochs_left)  # of any type of number
        left = 0 if self._session.limits.is_over else self._session.replicas.least(left)
        if left == 0:
            trainer.should_stop = True
            is_early = epochs_done < (trainer.min_epochs or 0)
            if not (is_early or trainer.global_step < (trainer.min_steps or 0)):
                return
            notify("the run has reached its length, before the Trainer's min_epochs or min_steps")
        if not (left and self._epochs_from_trainer):
            internals.set_max_epochs(trainer, epochs_done + left)

    def configure_optimizers(self) -> list[Any]:
        return optimizers_in(self.stage.optimizer)

    def teardown(self, stage: str) -> None:
        ends = self.in_progress and (self._fitting or self.stage.epochs_left == 0)
        try:
            if ends and self._open_session is not None:
                self._end_stage()
        finally:
            self.detach_stage()

    def _end_stage(self) -> None:
        replicas = self._session.replicas
        self._save_progress()
        if self._session.host.skipped_loaders and not self._has_validated:
            runner_files.set_aside_earlier_best(self.stage, self._session.host.remove)
        self.in_progress = False
        if self.progress is not None:
            self.progress.end()
        replicas.barrier("ends a stage")  # its end may load what rank 0 is still writing
        self.stage.end()
        replicas.after_end()  # the next stage may read what rank 0 wrote

    def detach_stage(self) -> None:
        """Leave the runner and its optimizers free of the Trainer."""
        if self._open_session is not None:
            self._open_session.close()
        self._open_session = self._plan = None

    # Epochs

    @runs_user_code
    def _current_plan(self) -> Plan:
        """The first call of an epoch starts it, since its start event may swap loaders."""
        self.setup("fit")
        if self._plan is None:
            names = self._start_epoch() if self._runs_epochs else self._start_evaluation()
            loaders = self._evaluation_loaders or self.stage.loaders
            is_limited = fast_path.limits_batches(self.trainer, self._evaluation_loop)
            self._plan = Plan(self.stage, self._session, loaders, names, is_limited)
            if not (self._fitting or self._plan.training.finished):
                raise UnsupportedError("a training loader was added to a run that only evaluates")
        return self._plan

    @property
    def _evaluation_loop(self) -> str:
        return "test" if self.trainer.state.fn == "test" else "val"

    def _start_evaluation(self) -> list[str]:
        """Returns the names of the loaders to run."""
        self.stage.start_evaluation()
        self._session.until_close.enter_context(keeping_rates(self.stage))
        loaders = self._evaluation_loaders or self.stage.loaders
        return [name for name in loaders if not is_training_loader(name)]

    def _start_epoch(self) -> list[str]:
        """Returns the names of the loaders to run."""
        stage, session = self.stage, self._session
        if not stage.epochs_left or session.limits.is_stopped:
            return []
        self._save_progress()
        self._last_epoch_end, session.host.skipped_loaders = None, frozenset()
        session.metrics.note_loaders()
        with torch.enable_grad():
            stage.start_epoch()
        skipped = session.host.skipped_loaders = frozenset(self._loaders_to_skip())
        names = [name for name in stage.loaders if name not in skipped]
        session.metrics.start_epoch(names)
        return names

    def _loaders_to_skip(self) -> list[str]:
        if not self._fitting:
            return []
        if not self._session.limits.validates_this_epoch:
            return [name for name in self.stage.loaders if not is_training_loader(name)]
        return split_loaders(self.stage.loaders)[1] if self.trainer.limit_val_batches == 0 else []

    def train_dataloader(self) -> Iterable[int]:
        plan = self._current_plan()
        self._session.limits.before_loader_setup()
        return plan.training.tickets()

    def val_dataloader(self) -> Iterable[int]:
        validation = self._current_plan().validation
        return [] if validation.finished else validation.tickets()

    def test_dataloader(self) -> Iterable[int]:
        return self.val_dataloader()

    def on_train_epoch_start(self) -> None:
        self._session.limits.start_epoch()

    @runs_user_code
    def on_validation_model_eval(self) -> None:
        """The first hook of a validation. Each loader sets the model's mode as it starts."""
        if (plan := self._current_plan()).mid_epoch is None:
            plan.training.finish()

    @runs_user_code
    def finish_validation(self) -> None:
        """Before any callback's `on_validation_epoch_end`, which may read its metrics."""
        (plan := self._current_plan()).validation.finish()
        self._session.metrics.show(plan.names, self._metric_prefixes)
        self._has_validated = True

    @runs_user_code
    def on_validation_epoch_end(self) -> None:
        plan, session = self._current_plan(), self._session
        if plan.mid_epoch is not None:
            if not plan.resume_training():
                session.limits.is_stopped = self.trainer.should_stop = True
                plan.training.leave()
            session.metrics.publish(plan.names, {})
            session.metrics.forget_published()
        elif self._runs_epochs:
            self._end_epoch(plan)
        else:
            session.metrics.publish(plan.names, self._metric_prefixes)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def _end_epoch(self, plan: Plan) -> None:
        """As soon as its last loader has ended, so that Lightning's callbacks find it complete."""
        if plan.has_ended:
            return
        plan.training.finish()
        plan.has_ended, session = True, self._session
        is_stopping = self.trainer.should_stop or session.limits.is_over
        with torch.enable_grad():
            self.stage.end_epoch()
        session.metrics.publish(plan.names, {})
        is_whole = not (plan.training.was_left_early and is_stopping)
        self._last_epoch_end = EpochEnd(self.current_epoch + 1, is_whole)

    @runs_user_code
    def on_train_epoch_end(self) -> None:
        self._end_epoch(self._current_plan())
        self._plan, self._is_progress_saved = None, False
        self._announce_epochs_left(epochs_done=self.current_epoch + 1)
        # Lightning calls these two after this hook, so then the state waits for the next epoch.
        if not (self.trainer.checkpoint_callbacks or self.trainer.early_stopping_callbacks):
            self._save_progress()

    def _save_progress(self) -> None:
        was_saved, self._is_progress_saved = self._is_progress_saved, True
        if self.progress is not None and self._last_epoch_end is not None and not was_saved:
            limits, is_check_run = self._session.limits, self._session.host.is_check_run
            self.progress.save(self._last_epoch_end, self.trainer, limits, is_check_run)

    # Batches

    @property
    def _running_loaders(self) -> LoaderSequence:
        assert self._plan is not None
        return self._plan.training if self.trainer.training else self._plan.validation

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        """Exchange a ticket for the next batch. The runner moves it, as its release did."""
        if self.trainer.predicting:
            prepare = self._session.prepare_batch
            return batch if prepare is None else prepare(batch)
        loaders = self._running_loaders
        if self._fetch(loaders):
            is_blank = loaders.batch is None or loaders.batch is IDLE  # Lightning would skip a None
            return () if is_blank else loaders.batch
        if self.trainer.training:
            return ()  # the epoch has no training batch, but Lightning needs one to validate
        raise StopIteration

    @runs_user_code
    def _fetch(self, loaders: LoaderSequence) -> bool:
        return loaders.fetch()

    @runs_user_code
    def training_step(self, batch: Any, batch_idx: int) -> _Outputs:
        """Run a batch, or several if no Lightning callback counts them."""
        session, loaders, trainer = self._session, self._running_loaders, self.trainer
        limits, is_training_loop, count = session.limits, trainer.training, 0
        while True:
            loss = self._run_batch(session, loaders, is_training_loop)
            count += 1
            if count >= session.batches_per_step or limits.is_over or limits.validates_now:
                break
            is_last = loaders.batches_run == loaders.length or trainer.received_sigterm
            if is_last or not loaders.fetch():
                break
        if session.returns_outputs and isinstance(loss, torch.Tensor | float | int):
            return {"loss": torch.as_tensor(loss).detach()}
        return None

    def _run_batch(self, session: Session, loaders: LoaderSequence, is_training_loop: bool) -> Any:
        """Returns the loss."""
        if not loaders.run():
            return None
        loss = self.stage.loss
        number = as_number(loss)
        session.losses.note(number)
        if is_training_loop:
            stepped = session.optimization.last_batch_stepped
            session.limits.count_batch(is_training_loader(loaders.name), stepped)
            session.host.update_bar(number)
            if stepped and session.host.reporter.count_batch():
                metrics = self.stage.batch_metrics.items()
                named = {f"{loaders.name}/{name}/batch": value for name, value in metrics}
                session.host.reporter.log_metrics(named)
        else:
            session.limits.validates_now = False
        if session.progress_bar is not None:
            session.progress_bar.show_batches(self, loaders.batches_run)
        return loss

    def validation_step(self, batch: Any, batch_idx: int) -> _Outputs:
        return self.training_step(batch, batch_idx)

    def test_step(self, batch: Any, batch_idx: int) -> _Outputs:
        return self.training_step(batch, batch_idx)

    @runs_user_code
    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        with torch.no_grad():
            return self.stage.predict_batch(batch)

    @runs_user_code
    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Look ahead, since Lightning must know now whether validation comes next."""
        assert self._plan is not None
        trainer, plan, limits = self.trainer, self._plan, self._session.limits
        loaders = plan.training
        if limits.is_over:
            loaders.leave()
        elif trainer.is_last_batch or loaders.batches_run == loaders.length:
            loaders.finish()
        elif not trainer.should_stop:
            loaders.fetch()
        if loaders.finished:
            internals.end_training_batches(trainer)
            if plan.validation.finished:
                self._end_epoch(plan)
        elif limits.validates_now and not trainer.should_stop:
            if not plan.validation.finished:
                plan.pause_training().callback(internals.validate_after_this_batch(trainer))
            elif not self._session.host.skipped_loaders:
                notify("`val_check_interval` skips epochs with no loader after the training ones")

    @runs_user_code
    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        """Ranks must have ended a loader together before any leaves the evaluation loop."""
        trainer = self.trainer
        if trainer.world_size > 1 and not fast_path.limits_batches(trainer, self._evaluation_loop):
            self._running_loaders.fetch()

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self.on_validation_batch_end()

    # What Lightning would do to the model, and Catalyst did not

    def on_validation_model_zero_grad(self) -> None:
        """Accumulated gradients carry over."""

    def on_validation_model_train(self) -> None:
        """The model stays in the mode of the last loader."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning calls this as it starts; gradients left by an earlier run carry over."""
        if self._plan is not None or self._open_session is None:
            super().zero_grad(set_to_none)
