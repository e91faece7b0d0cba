"""A stage as a LightningModule: Lightning's hooks, turned into the steps of a `Stage`."""

import functools
import inspect
import math
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import torch

from bridge.base.numbers import numeric_items
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.components import as_one_module, optimizers_in
from bridge.runtime.continuing.progress import EpochEnd, Progress
from bridge.runtime.loop.plan import IDLE, LoaderSequence, Plan
from bridge.runtime.loop.requirements import check_weight_averaging, refuse_unfit_trainer
from bridge.runtime.loop.session import Session
from bridge.runtime.loop.step_limits import StepLimits
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils import unread

_Hook = TypeVar("_Hook", bound=Callable[..., Any])
_NUMBERS = (torch.Tensor, float, int)
_UNLIMITED = -1
_SECONDS_PER_STEP = 0.02
_LIGHTNINGS_DEFAULT_EPOCHS = 1000


class EscapedStopIterationError(RuntimeError):
    """Carries a StopIteration of the user's past Lightning, which takes it for the end of data."""


def _runs_user_code(hook: _Hook) -> _Hook:
    @functools.wraps(hook)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            if torch.is_inference_mode_enabled():  # Catalyst's tensors can be written to later
                with torch.inference_mode(False):
                    return hook(*args, **kwargs)
            return hook(*args, **kwargs)
        except StopIteration as stop:
            raise EscapedStopIterationError("a runner or callback raised StopIteration") from stop

    vars(hook)["__signature__"] = inspect.signature(hook)  # Lightning asks for it on every step
    return cast(_Hook, guarded)


def _as_output(loss: Any) -> dict[str, torch.Tensor] | None:
    if isinstance(loss, unread.Unread):
        loss = loss.value if loss.tensor is None else loss.tensor.reshape(()).clone()
    return {"loss": torch.as_tensor(loss).detach()} if isinstance(loss, _NUMBERS) else None


class StageModule(internals.LeanModule):
    """Runs one stage of a Catalyst runner under a Trainer, with manual optimisation.

    `fit` runs the stage. So does `validate`, an epoch a call, if the stage does not train;
    otherwise `validate` runs the loaders that do not train, outside any epoch.
    """

    def __init__(
        self, stage: Stage, *, epochs_from_trainer: bool, batch_mode: BatchMode | None = None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stage = stage
        self.model = as_one_module(stage.model)
        self.in_progress = False
        self.progress: Progress | None = None
        self._unsaved: EpochEnd | None = None
        self._epochs_from_trainer = epochs_from_trainer
        self._was_started = False
        self.batch_mode = batch_mode
        self._session: Session | None = None
        self._plan: Plan | None = None
        self._rhythm: StepLimits | None = None
        self._published: dict[str, float] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        assert self.model is not None, "the runner builds its model when the Trainer starts"
        return self.model(*args, **kwargs)

    # The stage

    @_runs_user_code
    def setup(self, stage: str) -> None:
        if self._session is not None:
            return  # a callback asked for the data early
        trainer = self.trainer
        refuse_unfit_trainer(trainer)
        if self.stage.is_outdated:
            raise UnsupportedError(
                "this module's runner has been wrapped or trained with other arguments since",
                fix="make a runner for each module",
            )
        if trainer.current_epoch:
            self._refuse_to_continue()
        vars(trainer).update(num_sanity_val_steps=0, reload_dataloaders_every_n_epochs=1)
        self._rhythm = StepLimits(trainer) if self._fitting else None
        self.batch_mode = self.batch_mode or self.stage.scaling.batch_mode()
        self._session = Session(self, self.stage, self.batch_mode)
        if self._fitting or not self._was_started or (self._runs_epochs and not self.in_progress):
            self._session.replicas.before_start()
            if self.progress is not None:
                self.progress.take_logdir()
            self._start_stage()
            self._session.replicas.after_start()
        given = self.model
        self._session.introduce()
        self._session.host.keeps_curves = self._runs_epochs
        check_weight_averaging(trainer, given, self.model)
        if self._rhythm is not None:
            if self.progress is not None:
                self.progress.begin(self, self._rhythm, self._session.host.reporter)
            self._announce_epochs_left(epochs_done=trainer.current_epoch)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._refuse_to_continue()

    def _refuse_to_continue(self) -> None:
        if self._fitting:
            raise UnsupportedError(
                "a Trainer cannot continue a runner: its counters and schedulers would start over",
                fix="use a new Trainer, and the runner's own `resume`",
            )

    def _start_stage(self) -> None:
        self._plan, self._was_started = None, True
        earlier_weights.note_stage(self.stage.runner, self.stage.title)
        self.in_progress = self._runs_epochs
        limit = self.trainer.max_epochs if self._fitting else None
        unlimited = (None, _UNLIMITED, _LIGHTNINGS_DEFAULT_EPOCHS)
        imposed = limit is not None if self._epochs_from_trainer else limit not in unlimited
        own_epochs = self.stage.num_epochs if imposed and not self._epochs_from_trainer else limit
        if own_epochs != limit:
            notify(f"the Trainer's max_epochs={limit} replaces num_epochs={own_epochs}")
        counts_steps = self._rhythm is not None and self._rhythm.max_steps > 0
        if not imposed and (limit == _LIGHTNINGS_DEFAULT_EPOCHS or counts_steps):
            notify("the run ends after the runner's own `num_epochs` at the latest")
        self.stage.start((sys.maxsize if limit == _UNLIMITED else limit) if imposed else None)

    def _announce_epochs_left(self, epochs_done: int) -> None:
        assert self._session is not None and self._rhythm is not None
        trainer, left = self.trainer, math.ceil(self.stage.epochs_left)  # of any type of number
        left = 0 if self._rhythm.is_over else self._session.replicas.least(left)
        if left == 0:
            trainer.should_stop = True
            if epochs_done >= (trainer.min_epochs or 0) and not trainer.min_steps:
                return
            notify("the runner stops by its own rules, whatever min_epochs and min_steps say")
        if not (left and self._epochs_from_trainer):
            internals.set_max_epochs(trainer, epochs_done + left)

    def configure_optimizers(self) -> list[Any]:
        return optimizers_in(self.stage.optimizer)

    def teardown(self, stage: str) -> None:
        ends = self.in_progress and (self._fitting or self.stage.epochs_left == 0)
        try:
            if ends and self._session is not None:
                replicas = self._session.replicas
                self._save_progress()
                self.in_progress = False
                if self.progress is not None:
                    self.progress.end()
                replicas.barrier("ends a stage")  # its end may load what rank 0 is still writing
                self.stage.end()
                replicas.after_end()  # the next stage may read what rank 0 wrote
        finally:
            self.detach_stage()

    def detach_stage(self) -> None:
        """Leave the runner and its optimizers free of the Trainer."""
        if self._session is not None:
            self._session.close()
        if self._rhythm is not None:
            self._rhythm.close()
        self._session = self._plan = self._rhythm = None

    # Epochs

    @property
    def _fitting(self) -> bool:
        return self.trainer.state.fn == "fit"

    @property
    def _runs_epochs(self) -> bool:
        return self._fitting or not self.stage.trains

    @_runs_user_code
    def _planned_epoch(self) -> Plan:
        """The plan of the epoch under way. The first call starts it, so it may swap loaders."""
        self.setup("fit")
        if self._plan is None:
            stage, self._published = self.stage, {}
            if not self._runs_epochs:
                stage.start_evaluation()
                names = [name for name in stage.loaders if not is_training_loader(name)]
            elif stage.epochs_left and not (self._rhythm is not None and self._rhythm.is_stopped):
                self._save_progress()
                with torch.enable_grad():
                    stage.start_epoch()
                names = list(stage.loaders)
            else:
                names = []
            assert self._session is not None
            is_limited = repr(self.trainer.limit_val_batches) != "1.0"
            self._plan = Plan(stage, self._session, names, is_limited)
            if not (self._fitting or self._plan.training.finished):
                raise UnsupportedError("a training loader was added to a run that only evaluates")
        return self._plan

    def train_dataloader(self) -> Iterable[int]:
        return self._planned_epoch().training.tickets()

    def val_dataloader(self) -> Iterable[int]:
        validation = self._planned_epoch().validation
        return [] if validation.finished else validation.tickets()

    @_runs_user_code
    def on_validation_model_zero_grad(self) -> None:
        """Keep accumulated gradients. This is also the last hook before validation."""
        if (plan := self._planned_epoch()).interlude is None:
            plan.training.finish()

    @_runs_user_code
    def on_validation_epoch_end(self) -> None:
        (plan := self._planned_epoch()).validation.finish()
        if plan.interlude is not None:
            self._resume_training(plan)
        elif self._runs_epochs and not self._fitting:
            self._end_epoch()
        self._publish_metrics(plan.names)

    def _resume_training(self, plan: Plan) -> None:
        assert self._rhythm is not None
        if not plan.resume_training(self._rhythm.steps):
            self._rhythm.is_stopped = self.trainer.should_stop = True
            plan.training.leave()

    @_runs_user_code
    def on_train_epoch_end(self) -> None:
        (plan := self._planned_epoch()).training.finish()
        assert self._rhythm is not None
        is_cut = plan.training.was_left and (self.trainer.should_stop or self._rhythm.is_over)
        self._end_epoch()
        self._publish_metrics(plan.names)
        self._announce_epochs_left(epochs_done=self.current_epoch + 1)
        self._unsaved = EpochEnd(self.current_epoch + 1, is_whole=not is_cut)
        # Lightning calls these two after this hook, so then the state waits for the next epoch.
        if not (self.trainer.checkpoint_callbacks or self.trainer.early_stopping_callbacks):
            self._save_progress()

    def _save_progress(self) -> None:
        end, self._unsaved = self._unsaved, None
        if self.progress is not None and end is not None:
            assert self._session is not None and self._rhythm is not None
            self.progress.save(end, self.trainer, self._rhythm, self._session.host.is_check_run)

    def _end_epoch(self) -> None:
        self._plan = None
        with torch.enable_grad():
            self.stage.end_epoch()

    def _publish_metrics(self, ran: list[str]) -> None:
        """Log what is new as `{loader}/{metric}`; a metric of the epoch itself has no prefix."""
        new = {
            name if loader == "_epoch_" else f"{loader}/{name}": value
            for loader, metrics in self.stage.epoch_metrics.items()
            for name, value in numeric_items(metrics).items()
            if loader in ran or not math.isinf(value)  # a skipped loader's placeholder
        }
        new = {name: it for name, it in new.items() if repr(self._published.get(name)) != repr(it)}
        self._published |= new
        if self._fitting:
            assert self._session is not None
            internals.show_to_callbacks(self, new)
            self._session.host.reporter.log_metrics(new)
        else:  # `validate` returns only what Lightning itself sends to the loggers
            self.log_dict(new, batch_size=1, rank_zero_only=True)  # equal on all

    # Batches

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        """Exchange a ticket for the next batch. The runner moves it, as its release did."""
        if self.trainer.predicting:
            return batch
        if not isinstance(batch, int):
            raise UnsupportedError(
                "a runner brings its own loaders", fix="give them to `bridge.wrap` as `loaders`"
            )
        half = self._current_half
        if self._fetch(half):
            is_blank = half.batch is None or half.batch is IDLE  # Lightning would skip a None
            return () if is_blank else half.batch
        if self.trainer.training:
            return ()  # the epoch has no training batch, but Lightning needs one to validate
        raise StopIteration

    @property
    def _current_half(self) -> LoaderSequence:
        assert self._plan is not None
        return self._plan.training if self.trainer.training else self._plan.validation

    @_runs_user_code
    def _fetch(self, half: LoaderSequence) -> bool:
        return half.fetch()

    @_runs_user_code
    def training_step(self, batch: Any, batch_idx: int) -> dict[str, torch.Tensor] | None:
        """A batch; and if nobody can tell, those that follow within a moment."""
        assert self._session is not None
        trains, half, rhythm = self.trainer.training, self._current_half, self._rhythm
        deadline = time.monotonic() + _SECONDS_PER_STEP
        while True:
            loss = self._run_batch(half, trains)
            is_due = rhythm is not None and (rhythm.is_over or rhythm.validates_now)
            if self._session.counts_batches or is_due or time.monotonic() > deadline:
                return _as_output(loss) if self._session.has_audience else None
            if half.batches_run == half.length or self.trainer.received_sigterm or not half.fetch():
                return None

    def _run_batch(self, half: LoaderSequence, trains: bool) -> Any:
        """Returns the loss."""
        waiting = unread.backlog()
        was_open, waiting.is_open = waiting.is_open, False
        try:
            if not half.run():
                return None
            loss = self.stage.loss
            final = loss.detach() if isinstance(loss, torch.Tensor) else loss
            self._report_batch(half, trains, unread.unread_number(final, is_own=True))
            return loss
        finally:
            waiting.is_open = was_open

    def _report_batch(self, half: LoaderSequence, trains: bool, loss: Any) -> None:
        assert self._session is not None
        host, loader = self._session.host, half.name
        if self._rhythm is not None:
            self._rhythm.count(is_step=trains and is_training_loader(loader))
        self._session.losses.note(loss)
        is_wanted = host.refresh_bar(loss, trains)
        if trains and host.reporter.count_batch():
            metrics = unread.BatchValues(unread.unread_numbers(self.stage.batch_metrics))
            unread.settle()
            host.reporter.log_metrics({f"{loader}/{k}/batch": it for k, it in metrics.items()})
        elif is_wanted:
            unread.settle()
        else:
            unread.count_step()

    @property
    def batches_run(self) -> int:
        """In this half of the epoch. Lightning's own count is of its steps."""
        return self._current_half.batches_run

    def validation_step(self, batch: Any, batch_idx: int) -> dict[str, torch.Tensor] | None:
        return self.training_step(batch, batch_idx)

    @_runs_user_code
    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        with torch.no_grad():
            return self.stage.runner.predict_batch(batch)

    @_runs_user_code
    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Look ahead, since Lightning must know now whether validation comes next."""
        assert self._plan is not None and self._rhythm is not None
        trainer, half = self.trainer, self._current_half
        if self._rhythm.is_over:
            half.leave()
        elif trainer.is_last_batch or half.batches_run == half.length:
            half.finish()
        elif not trainer.should_stop:
            half.fetch()
        if half.finished:
            internals.end_training_batches(trainer)
        elif self._rhythm.validates_now and not trainer.should_stop:
            if self._plan.validation.finished:
                notify("`val_check_interval` skips epochs with no loader after the training ones")
            else:
                self._plan.pause_training().callback(internals.validate_after_this_batch(trainer))

    @_runs_user_code
    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        """Ranks must have ended a loader together before any leaves the validation loop."""
        if self.trainer.world_size > 1 and repr(self.trainer.limit_val_batches) == "1.0":
            self._current_half.fetch()

    # What Lightning would do to the model, and Catalyst did not

    def on_validation_model_eval(self) -> None:
        """Each loader sets the mode when it starts."""

    def on_validation_model_train(self) -> None:
        """The model stays in the mode of the last loader."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning calls this as it starts; gradients left by an earlier run carry over."""
        if self._plan is not None or self._session is None:
            super().zero_grad(set_to_none)
