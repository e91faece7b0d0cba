from collections import Counter

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import TorchCheckpointIO

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v22 import dl as dl22
from tests.parts import assert_same, make_loaders, plain_loop, training, worsening_loaders

pytestmark = pytest.mark.usefixtures("folder")
generations = pytest.mark.parametrize("dl", [dl19, dl22], ids=["19", "22"])


class Witness(lightning.Callback):
    def __init__(self):
        self.seen = Counter()
        self.losses = []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.seen["train rows"] += len(batch[0])

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.seen["train batches"] += 1
        self.losses.append(outputs["loss"].item())

    def on_validation_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.seen["valid batches"] += 1
        self.seen["valid rows"] += len(batch[0])

    def on_before_optimizer_step(self, trainer, module, optimizer):
        assert all(it.grad is not None for it in optimizer.param_groups[0]["params"])
        self.seen["steps"] += 1


@generations
def test_default_trainer_reaches_the_weights_of_a_plain_loop(dl):
    arguments = training()
    lightning.Trainer(max_epochs=3).fit(bridge.wrap(dl.SupervisedRunner(), **arguments))
    assert_same(arguments["model"], plain_loop(training(), 3)[-1])


@generations
def test_stock_callbacks_see_every_batch_and_step(dl):
    witness = Witness()
    trainer = lightning.Trainer(max_epochs=3, callbacks=[witness])
    trainer.fit(bridge.wrap(dl.SupervisedRunner(), **training()))
    counts = {"train batches": 15, "train rows": 120, "valid batches": 6, "valid rows": 36}
    assert witness.seen == {**counts, "steps": 15}
    assert trainer.global_step == 15
    assert witness.losses[-1] < witness.losses[0]
    assert "loss" in trainer.progress_bar_metrics


@generations
def test_model_checkpoint_saves_the_best_epoch(dl):
    saver = ModelCheckpoint(monitor="valid/loss")
    module = bridge.wrap(dl.SupervisedRunner(), **training(loaders=worsening_loaders()))
    lightning.Trainer(max_epochs=3, callbacks=[saver]).fit(module)
    saved = torch.load(saver.best_model_path)["state_dict"]
    first = plain_loop(training(loaders=worsening_loaders()), 1)[0]
    assert_same({key.removeprefix("model."): it for key, it in saved.items()}, first)


def test_stock_early_stopping_and_loggers_work(folder):
    runner = dl22.SupervisedRunner()
    callbacks = [EarlyStopping("valid/loss", patience=1), LearningRateMonitor("epoch")]
    trainer = lightning.Trainer(max_epochs=9, callbacks=callbacks, logger=CSVLogger(folder))
    trainer.fit(bridge.wrap(runner, **training(loaders=worsening_loaders())))
    assert list(runner.experiment_metrics) == [1, 2]
    header = (folder / "lightning_logs/version_0/metrics.csv").read_text().splitlines()[0]
    assert {"train/loss", "valid/loss", "lr-SGD"} <= set(header.split(","))


def test_runners_early_stop_ends_the_trainer():
    stop = dl22.EarlyStoppingCallback(1, "valid", "loss", minimize=True)
    arguments = training(loaders=worsening_loaders(), callbacks=[stop])
    trainer = lightning.Trainer(max_epochs=9)
    trainer.fit(bridge.wrap(dl22.SupervisedRunner(), **arguments))
    assert (trainer.current_epoch, trainer.should_stop) == (2, True)


def test_steps_on_the_users_own_reference_to_the_optimizer_count():
    arguments = training()
    optimizer = arguments["optimizer"]

    class Manual(dl22.Runner):
        def handle_batch(self, batch):
            if self.is_train_loader:
                self.criterion(self.model(batch[0]), batch[1]).backward()
                optimizer.step()
                optimizer.zero_grad()

    trainer = lightning.Trainer(max_epochs=2)
    trainer.fit(bridge.wrap(Manual(), **arguments))
    assert trainer.global_step == 10
    assert_same(arguments["model"], plain_loop(training(), 2)[-1])
    assert "step" not in vars(optimizer)


def test_a_loader_left_early_shows_no_phantom_batch_and_is_validated():
    witness = Witness()
    module = bridge.wrap(dl22.SupervisedRunner(), **training(check=True))
    lightning.Trainer(max_epochs=2, callbacks=[witness]).fit(module)
    assert (witness.seen["train batches"], witness.seen["valid batches"]) == (6, 4)


@generations
def test_num_epochs_counts_if_the_trainer_sets_none(dl):
    trainer = lightning.Trainer()
    trainer.fit(bridge.wrap(dl.SupervisedRunner(), **training(num_epochs=2)))
    assert trainer.global_step == 10


@generations
def test_trainers_epochs_win_with_a_warning(dl):
    trainer = lightning.Trainer(max_epochs=3)
    with pytest.warns(UserWarning, match="max_epochs=3 replaces num_epochs=2"):
        trainer.fit(bridge.wrap(dl.SupervisedRunner(), **training(num_epochs=2)))
    assert trainer.global_step == 15


@pytest.mark.parametrize(
    ("limits", "batches"),
    [
        ({"max_epochs": 2, "limit_train_batches": 2, "limit_val_batches": 1}, (4, 2)),
        ({"max_steps": 7}, (7, 4)),
        ({"fast_dev_run": True}, (1, 1)),
    ],
)
def test_trainers_limits_end_loaders_and_epochs_in_order(limits, batches):
    witness, runner = Witness(), dl22.SupervisedRunner()
    lightning.Trainer(callbacks=[witness], **limits).fit(bridge.wrap(runner, **training()))
    assert (witness.seen["train batches"], witness.seen["valid batches"]) == batches
    assert all({"train", "valid"} <= set(it) for it in runner.experiment_metrics.values())


@generations
def test_validate_after_fit_scores_without_training(dl):
    arguments = training()
    module = bridge.wrap(dl.SupervisedRunner(), **arguments)
    trainer = lightning.Trainer(max_epochs=1)
    trainer.fit(module)
    during_fit = trainer.callback_metrics["valid/loss"].item()
    assert trainer.validate(module)[0]["valid/loss"] == during_fit
    assert_same(arguments["model"], plain_loop(training(), 1)[0])


def test_a_runner_that_builds_its_own_parts_is_wrapped_without_arguments():
    parts = training()

    class Experiment(dl22.SupervisedRunner):
        def get_loaders(self):
            return make_loaders()

        def get_model(self):
            return parts["model"]

        def get_criterion(self):
            return parts["criterion"]

        def get_optimizer(self, model):
            return parts["optimizer"]

        def get_callbacks(self):
            loss = dl22.CriterionCallback("logits", "targets", "loss")
            return [loss, dl22.BackwardCallback("loss"), dl22.OptimizerCallback("loss")]

    lightning.Trainer(max_epochs=2).fit(bridge.wrap(Experiment()))
    assert_same(parts["model"], plain_loop(training(), 2)[-1])


@generations
def test_an_exception_reaches_callbacks_and_the_caller(dl):
    class Fuse(dl.Callback):
        heard = None

        def on_batch_end(self, _):
            raise ZeroDivisionError

        def on_exception(self, state):
            self.heard = state.exception

    fuse = Fuse(0)
    with pytest.raises(ZeroDivisionError) as raised:
        module = bridge.wrap(dl.SupervisedRunner(), **training(callbacks=[fuse]))
        lightning.Trainer(max_epochs=1).fit(module)
    assert fuse.heard is raised.value


def test_catalysts_checkpoints_go_through_the_trainers_plugin():
    class Recording(TorchCheckpointIO):
        def save_checkpoint(self, checkpoint, path, storage_options=None):
            written.append(path)

    written = []
    trainer = lightning.Trainer(max_epochs=1, plugins=[Recording()], enable_checkpointing=False)
    trainer.fit(bridge.wrap(dl22.SupervisedRunner(), **training(logdir="logs")))
    assert written == ["logs/checkpoints/model.last.pth", "logs/checkpoints/model.0001.pth"]
