"""When a stage ends and when it validates, counted in training batches and optimizer steps."""

from lightning.pytorch import Trainer

from bridge.runtime import internals


class StepLimits:
    """Takes `max_steps` and `val_check_interval` over from a Trainer, until `close`.

    Lightning would count each optimizer's step, and leave out the validation at an epoch's end.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._interval: int | float = internals.setting_of(trainer, "val_check_interval")
        self.max_steps = trainer.max_steps
        self.batches = 0
        self.steps = 0
        """The training batches, but for those that only accumulated gradients."""
        self.is_stopped = self.validates_now = False
        self._batches_in_epoch = 0
        self._has_deferred_stop = False
        self._restore_settings = internals.override_settings(
            trainer,
            num_sanity_val_steps=0,
            reload_dataloaders_every_n_epochs=1,  # asking for the loader is what starts an epoch
            check_val_every_n_epoch=trainer.check_val_every_n_epoch or 1,
            val_check_interval=self._interval,
        )
        internals.set_max_steps(trainer, -1)

    @property
    def is_over(self) -> bool:
        return self.is_stopped or 0 <= self.max_steps <= self.steps

    @property
    def validates_this_epoch(self) -> bool:
        period = self._trainer.check_val_every_n_epoch or 1
        return (self._trainer.current_epoch + 1) % period == 0

    def validate_within(self, epochs: int) -> None:
        """Have a stage that is shorter than `check_val_every_n_epoch` validate its last epoch."""
        period = self._trainer.check_val_every_n_epoch or 1
        self._trainer.check_val_every_n_epoch = min(period, max(epochs, 1))

    def before_loader_setup(self) -> None:
        """Lightning would refuse a number of batches that is longer than an epoch."""
        if isinstance(self._interval, int):
            self._trainer.val_check_interval = 1.0

    def start_epoch(self) -> None:
        """Lightning's callbacks go by the user's interval, and its loop by the epoch's length."""
        self._trainer.val_check_interval, self._batches_in_epoch = self._interval, 0
        internals.validate_at_epoch_end(self._trainer)

    def count_batch(self, trains: bool, steps: bool) -> None:
        """Called for each batch of the training loop, where a validation loader may come first."""
        self.batches += trains
        self.steps += trains and steps
        self._batches_in_epoch += 1
        self.validates_now = trains and self._is_validation_due()

    def _is_validation_due(self) -> bool:
        if isinstance(self._interval, int):
            return self.batches % self._interval == 0
        if self._interval == 1:
            return False
        # As often as in Lightning, but the last one waits for the epoch's end.
        length = self._trainer.num_training_batches
        period = max(1, int(length * self._interval))
        return self._batches_in_epoch % period == 0 and self._batches_in_epoch + period <= length

    def decide_stop(self, is_requested: bool) -> bool:
        """As with Lightning's own, a runner's early stop waits for `min_epochs` and `min_steps`."""
        trainer = self._trainer
        is_wanted = is_requested or self._has_deferred_stop
        is_early = trainer.current_epoch + 1 < (trainer.min_epochs or 0)
        is_early |= trainer.global_step < (trainer.min_steps or 0)
        self._has_deferred_stop = is_wanted and is_early and trainer.state.fn == "fit"
        return is_wanted and not self._has_deferred_stop

    def state_dict(self) -> dict[str, int]:
        deferred = self._has_deferred_stop
        return {"steps": self.steps, "batches": self.batches, "has_deferred_stop": deferred}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.steps, self.batches = state["steps"], state.get("batches", state["steps"])
        self._has_deferred_stop = bool(state.get("has_deferred_stop"))
        internals.set_logging_step(self._trainer, self.steps)

    def close(self) -> None:
        self._restore_settings()
        internals.set_max_steps(self._trainer, self.max_steps)
