"""`max_steps` and `val_check_interval`, in training batches."""

from pathlib import Path

import lightning
import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl as dl22
from tests.parts import assert_same, make_model, plain_loop, rows, training, worsening_loaders

pytestmark = pytest.mark.usefixtures("folder")
every_generation = pytest.mark.parametrize(
    "dl", [dl19, dl20, dl21, dl22], ids=["19", "20", "21", "22"]
)
RANKED = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}


class Validations(lightning.Callback):
    def __init__(self):
        self.batches, self.steps, self.train_losses = 0, [], []

    def on_train_batch_end(self, *_):
        self.batches += 1

    def on_validation_end(self, trainer, module):
        self.steps.append(self.batches)

    def on_train_epoch_end(self, trainer, module):
        self.train_losses.append(float(trainer.callback_metrics.get("train/loss", "nan")))


def fit(dl, arguments, **options):
    seen = Validations()
    ranking = RANKED if dl in (dl21, dl22) else {}
    module = bridge.wrap(dl.SupervisedRunner(), **arguments, **ranking)
    lightning.Trainer(
        logger=False, enable_checkpointing=False, accelerator="cpu", callbacks=seen, **options
    ).fit(module)
    return seen


@every_generation
def test_validating_in_the_middle_of_a_loader_leaves_the_training_as_it_was(dl):
    calm, busy = training(), training()
    undisturbed = fit(dl, calm, max_epochs=2)
    seen = fit(dl, busy, max_epochs=2, val_check_interval=2)
    assert seen.steps == [2, 4, 5, 6, 8, 10]
    assert seen.train_losses == undisturbed.train_losses
    assert_same(busy["model"], calm["model"].state_dict())
    if dl in (dl19, dl22):
        assert_same(busy["model"], plain_loop(training(), 2)[-1])


@every_generation
def test_max_steps_counts_batches_and_ends_with_a_validation(dl):
    keys = ["loss"] if dl in (dl21, dl22) else []
    accumulating = [dl.OptimizerCallback(*keys, accumulation_steps=3)]
    seen = fit(dl, training(callbacks=accumulating), max_steps=7, val_check_interval=3)
    assert seen.steps == [3, 5, 6, 7]


@every_generation
def test_checkpoint_plateau_and_early_stopping_follow_the_validations(dl):
    given = training(model=make_model(dropout=0), loaders=worsening_loaders(), logdir="logs")
    given["scheduler"] = ReduceLROnPlateau(given["optimizer"], factor=0.5, patience=0)
    watched = ["valid", "loss", True] if dl in (dl21, dl22) else []
    given["callbacks"] = [dl.EarlyStoppingCallback(2, *watched)]
    rates = []
    given["optimizer"].register_step_pre_hook(
        lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"])
    )
    seen = fit(dl, given, max_epochs=3, val_check_interval=1)
    # In plain PyTorch, the validation loss after each step is 1.329, 1.314, 1.341.
    assert seen.steps == [1, 2, 3, 4]
    assert rates == [0.2, 0.2, 0.2, 0.1]

    plain = training(model=make_model(dropout=0))
    plain["loaders"] = {"train": list(worsening_loaders()["train"])[:2]}
    (after_two_steps,) = plain_loop(plain, 1)
    for pattern in ("*1.step2.pth", "*best.pth"):
        (path,) = Path("logs").rglob(pattern)
        saved = torch.load(path)
        assert_same(saved.get("model_state_dict", saved), after_two_steps)


def test_a_validation_loader_before_the_training_one_makes_no_steps():
    given, steps = training(), []
    given["loaders"] = dict(reversed(given["loaders"].items()))
    given["optimizer"].register_step_post_hook(lambda *_: steps.append(1))
    fit(dl22, given, max_steps=4)
    assert len(steps) == 4


def test_a_shared_generator_and_a_users_own_meter_are_put_back():
    class Meter:
        def reset(self):
            self.rows = 0

    class Counting(dl22.Callback):
        def __init__(self):
            super().__init__(0)
            self.meter, self.totals = Meter(), {}

        def on_loader_start(self, runner):
            self.meter.reset()

        def on_batch_end(self, runner):
            self.meter.rows += runner.batch_size

        def on_loader_end(self, runner):
            self.totals[runner.loader_key] = self.meter.rows

    def run(**options):
        shuffled = {"shuffle": True, "generator": torch.Generator().manual_seed(0)}
        loaders = {name: DataLoader(rows(40), 8, **shuffled) for name in ("train", "valid")}
        given = training(loaders=loaders, callbacks=[counting := Counting()])
        fit(dl22, given, max_epochs=2, **options)
        assert counting.totals == {"train": 40, "valid": 40}
        return given["model"].state_dict()

    assert_same(run(val_check_interval=2), run())
