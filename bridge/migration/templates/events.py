"""Turns Lightning's hooks into the start and the end of a stage, an epoch and each loader."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from .loaders import following_resized_loaders
from .means import precise
from .progress import Progress, numbers_among


class EventModule(LightningModule):
    """A subclass writes `step`, and those of the methods up to `end_stage` that it needs."""

    model: torch.nn.Module
    run: Progress
    trains = True
    _batches: Iterator[Any] | None = None
    _published: frozenset[str] = frozenset()

    def step(self, batch: Any, loader: str) -> Any:
        raise NotImplementedError

    def start_stage(self) -> None: ...
    def start_epoch(self) -> None: ...
    def start_loader(self, loader: str) -> None: ...
    def end_loader(self, loader: str) -> None: ...
    def end_epoch(self) -> None: ...
    def after_checkpoints(self) -> None: ...
    def end_stage(self) -> None: ...

    # Loaders

    def batches_of(self, name: str, loader: Any, planned: int) -> Iterator[Any]:
        """Starts with its first batch, which is later than Lightning asks for it."""
        self._finish_loader()
        self.run.begin_loader(name, loader)
        self.model.train(self.run.is_train_loader)
        self.start_loader(name)
        self._batches, self._batches_left = iter(loader), planned
        for batch in self._batches:
            self._batches_left -= 1
            yield batch
            if not self._batches_left:
                return
        raise RuntimeError(f"`{name}` has fewer batches than the {planned} that it announced")

    def evaluate_in_between(self, name: str, loader: Any) -> None:
        """A loader that runs before a training loader, where Lightning has no validation."""
        self._finish_loader()
        trainer, batches = self.trainer, self.batches_of(name, loader, len(loader))
        limit = trainer.limit_val_batches
        with torch.no_grad():
            for batch in itertools.islice(batches, limit if isinstance(limit, int) else None):
                with trainer.precision_plugin.val_step_context():
                    self.step(trainer.strategy.batch_to_device(batch), name)
            self._finish_loader()

    def _finish_loader(self) -> None:
        batches, self._batches = self._batches, None
        if batches is None:
            return
        # A sampler may have work to do after its last batch, which Lightning never asks for.
        if not self._batches_left and next(batches, None) is not None:
            raise RuntimeError(f"`{self.run.loader_key}` has more batches than it announced")
        self.end_loader(self.run.loader_key)
        self.run.finish_loader()

    def training_step(self, batch: Any) -> Any:
        loss = self.step(batch, self.run.loader_key)
        if loss is not None:
            self.log("loss", loss, prog_bar=True, batch_size=1)
        return loss

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.step(batch, self.run.loader_key)

    test_step = validation_step

    # Epochs

    def on_train_start(self) -> None:
        with following_resized_loaders(self.trainer):
            self.start_stage()

    def on_train_epoch_start(self) -> None:
        for name in self._published:  # this epoch may not have each of them
            self.trainer.callback_metrics.pop(name, None)
        self.run.begin_epoch()
        with following_resized_loaders(self.trainer):
            self.start_epoch()

    def on_train_epoch_end(self) -> None:
        if not self.run.is_train_loader:  # Lightning has gone back to training mode
            self.model.eval()
        self._finish_epoch(fires_event=True)

    def on_train_end(self) -> None:
        self.run.is_in_epoch = False
        self.end_stage()

    def on_validation_start(self) -> None:
        if self.trainer.state.fn != "fit":
            if self.trains:  # callbacks may look at them
                self.trainer.strategy.setup_optimizers(self.trainer)
            self.on_train_start()
            self.on_train_epoch_start()

    def on_validation_epoch_end(self) -> None:
        if self.trainer.state.fn == "fit":
            self._finish_loader()
            return
        self._finish_epoch(fires_event=not self.trains)
        if not self.trains:
            self.on_train_end()

    on_test_start, on_test_epoch_end = on_validation_start, on_validation_epoch_end

    def on_validation_model_zero_grad(self) -> None:
        """What has accumulated carries over into the next epoch."""
        self._finish_loader()  # while the model is in training mode, and gradients are on

    def _finish_epoch(self, fires_event: bool) -> None:
        self._finish_loader()
        self._share_scores()
        if fires_event:
            self.end_epoch()
        self._published = frozenset()
        self.publish()

    def publish(self) -> None:
        """The scores that Lightning does not have yet, and any request to stop."""
        new = (pair for pair in self._scores().items() if pair[0] not in self._published)
        scores = {name: precise(value, self.device) for name, value in new}
        self._published |= frozenset(scores)
        self.log_dict(scores, prog_bar=True, sync_dist=True)
        stops = self.trainer.strategy.reduce_boolean_decision(self.run.need_early_stop, all=False)
        self.trainer.should_stop |= bool(stops)

    def _scores(self) -> dict[str, float]:
        by_loader = self.run.scores_by_loader().items()
        data: Any = getattr(self.trainer, "datamodule", None)
        left_out = data.loaders.keys() - data.due().keys()
        pairs = (
            (loader, numbers_among(own)) for loader, own in by_loader if loader not in left_out
        )
        return {f"{loader}/{name}": own[name] for loader, own in pairs for name in own}

    def _share_scores(self) -> None:
        """What Lightning's callbacks log as `loader/name` joins the run's own metrics."""
        scores, known = self._scores(), self.trainer.callback_metrics
        known.update({name: torch.tensor(scores[name], dtype=torch.float64) for name in scores})
        for loader in list(self.run.epoch_scores):
            for name, value in numbers_among(self.trainer.callback_metrics).items():
                if name.startswith(f"{loader}/"):
                    self.run.set_score(loader, name.removeprefix(f"{loader}/"), value)

    # Checkpoints

    def count_on_from(self, path: str | None) -> None:
        """The counts of epochs, batches and samples run on from the stage before."""
        if path and os.path.exists(path) and not self.trainer.ckpt_path:
            earlier = torch.load(path, map_location="cpu", weights_only=True)
            self.run.counts.update(earlier.get("counts_for_next_stage", {}))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["counts"] = dict(self.run.counts)
        checkpoint["counts_for_next_stage"] = self.run.counts_for_next_stage()
        checkpoint["best_scores"] = numbers_among(self.run.best_scores)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.run.counts.update(checkpoint.get("counts", {}))
        self.run.best_scores.update(checkpoint.get("best_scores", {}))


def leave_loader_if_asked(module: Any, fetches_first: bool = False) -> None:
    """Inside a loader, `need_early_stop` ends only that loader. One rank may ask for all.

    With `fetches_first`, the flag is heard only once the next batch has been read.
    """
    run, trainer, left = module.run, module.trainer, module._batches_left
    is_asked = trainer.strategy.reduce_boolean_decision(bool(run.need_early_stop), all=False)
    run.need_early_stop = is_asked
    if is_asked and (left or not fetches_first):
        if fetches_first:
            next(module._batches, None)
        run.need_early_stop, module._batches, module._batches_left = False, iter(()), 0
    if not run.is_train_loader or module._batches_left:
        return
    lengths = trainer.train_dataloader.lengths
    lengths[run.loader_key] -= left
    if run.loader_key == list(lengths)[-1]:  # Lightning would wait for the batches left out
        progress = trainer.fit_loop.epoch_loop.batch_progress
        progress.is_last_batch, trainer.val_check_batch = True, progress.current.ready


def refuse_stop_before_loader(module: Any) -> None:
    if module.run.need_early_stop:
        raise RuntimeError(
            f"`need_early_stop` is set as `{module.run.loader_key}` starts, which Catalyst would "
            "have left without a batch. Set it before a loader's last batch, or at an epoch's end."
        )


class AfterCheckpoints(Checkpoint):
    """Lightning calls checkpoint callbacks last, and this one after the others."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.after_checkpoints()
        pl_module.publish()


class ReportException(Callback):
    """Calls the module's `report_exception`, after which Lightning ends the run."""

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if not isinstance(exception, Exception | KeyboardInterrupt):
            return
        pl_module.run.exception = exception
        try:
            pl_module.report_exception(pl_module.run.loader_key)
        except BaseException as raised:
            if raised is not exception:  # Lightning raises that one, once it has cleaned up
                raise
