"""Ports whose loop has another shape than one optimizer on one loader."""

import pytest

from tests.verification.migrations import assert_same, compared, first_difference
from tests.verification.scripts import FIT, PORT, SCRIPT, TRAIN


def assert_verdict(done, name):
    if name is None:
        assert_same(done)
    else:
        assert first_difference(done)[0].endswith(name)


OWN_CALLBACK = """
class Impatient({base}):
    best, waited = float("inf"), 0

    def on_epoch_end(self, runner):
        score = runner.epoch_metrics["valid"]["loss"]
        self.best, self.waited = (score, 0) if score < self.best else (self.best, self.waited + 1)
        runner.optimizer.param_groups[0]["lr"] *= 0.5 if self.waited else 1
        runner.need_early_stop = self.waited >= {patience}
"""
ADAPTER = """
class Adapter:
    def __init__(self):
        self.optimizer, self.epoch_metrics, self.need_early_stop = optimizer, {}, False

class Module(Module):
    runner, callback, losses = Adapter(), Impatient(), []

    def validation_step(self, batch):
        self.losses.append(criterion(self.net(batch[0]), batch[1]).item())

    def on_validation_epoch_end(self):
        self.runner.epoch_metrics = {"valid": {"loss": np.mean(self.losses)}}
        self.losses.clear()
        self.callback.on_epoch_end(self.runner)
        self.trainer.should_stop = bool(self.runner.need_early_stop)
        self.log("valid/loss", self.runner.epoch_metrics["valid"]["loss"])
"""


@pytest.mark.parametrize(("patience", "name"), [(3, None), (4, "the last epoch")])
def test_a_callback_behind_an_adapter_is_told_the_scripted_scores(verify_scripts, patience, name):
    script = SCRIPT + OWN_CALLBACK.format(base="dl.Callback", patience=3)
    script += "settings |= dict(callbacks=[Impatient(order=100)], num_epochs=9)\n"
    port = PORT + OWN_CALLBACK.format(base="", patience=patience) + ADAPTER

    done = verify_scripts(script + TRAIN, port + 'settings["max_epochs"] = 9\n' + FIT)

    assert_verdict(done, name)


@pytest.mark.parametrize(("patience", "name"), [(2, None), (3, "the last epoch")])
def test_a_rare_validation_is_reached_and_decides(verify_scripts, patience, name):
    script = """
settings["num_epochs"] = 20
settings["callbacks"] = [
    dl.PeriodicLoaderCallback("valid", "loss", True, valid=4),
    dl.EarlyStoppingCallback(2, "valid", "loss", True),
]
"""
    port = f"""
stop = L.pytorch.callbacks.EarlyStopping("val_loss", 1e-6, {patience})
settings |= dict(max_epochs=20, check_val_every_n_epoch=4, callbacks=[stop])
"""

    done = verify_scripts(SCRIPT + script + TRAIN, PORT + port + FIT)

    assert_verdict(done, name)
    assert compared(done)["1", "validation metrics"] == 1


@pytest.mark.parametrize(("rows", "name"), [("rows", None), ("train.dataset[:40]", "loss")])
def test_chained_training_loaders_run_whole(verify_scripts, rows, name):
    script = 'settings["loaders"] = {"train": train, "train_more": valid, "valid": valid}\n'
    more = "valid" if name is None else f"DataLoader(TensorDataset(*{rows}), 7)"

    done = verify_scripts(
        SCRIPT + script + TRAIN, f"{PORT}loaders = Reseeded(train, {more}), valid\n{FIT}"
    )

    assert_verdict(done, name and "step 7 (epoch 1, batch 7): loss")
    assert compared(done)["1", "loss"] == 3 * 12


TWO_MODELS = """
student = nn.Linear(4, 3)
second = torch.optim.Adam(student.parameters(), lr=0.1)

def teach(batch, backward, optimizers):
    logits = model(batch[0])
    losses = criterion(logits, batch[1]), {}(student(batch[0]), logits.detach())
    for loss, stepped in zip(losses, optimizers):
        backward(loss)
        stepped.step()
        stepped.zero_grad()
    return losses
"""
TEACHING_RUNNER = """
class Runner(dl.Runner):
    def handle_batch(self, batch):
        losses = teach(batch, self.engine.backward, self.optimizer.values())
        self.batch_metrics["loss"] = losses[0]

Runner().train(
    model={"teacher": model, "student": student}, optimizer={"a": optimizer, "b": second},
    loaders={"train": train}, num_epochs=6,
)
"""
TEACHING_MODULE = """
class Module(Module):
    def __init__(self):
        super().__init__()
        self.small, self.automatic_optimization = student, False

    def training_step(self, batch):
        teach(batch, self.manual_backward, self.optimizers())

    def configure_optimizers(self):
        return optimizer, second

loaders, settings["limit_val_batches"] = loaders[:1], 0
"""


@pytest.mark.parametrize(("loss", "name"), [("MSELoss", None), ("L1Loss", "batch 1): loss")])
def test_two_models_under_manual_optimisation(verify_scripts, loss, name):
    script = SCRIPT + TWO_MODELS.format("nn.MSELoss()") + TEACHING_RUNNER

    done = verify_scripts(script, PORT + TWO_MODELS.format(f"nn.{loss}()") + TEACHING_MODULE + FIT)

    assert_verdict(done, name)
    assert compared(done)["1", "initial weights"] == 6 and compared(done)["1", "loss"] == 12


PIPELINE = """
from bridge.stepwise import BasicPipeline, BasicTrainer, basic_validate
from parts import *

def batcher(size):
    return (((batch[0],), (batch[1],)) for batch in valid)

each_row = nn.CrossEntropyLoss(reduction="none")
validate = basic_validate(model, each_row)
pipeline = BasicPipeline("net", model, batcher, batcher, 8, validate, each_row, optimizer)
BasicTrainer(pipeline, "run", ckpt_freq=5, patience=3).train(max_steps=100)
"""
BY_STEPS = """
stop = L.pytorch.callbacks.EarlyStopping("val_loss", patience={})
settings |= dict(max_epochs=-1, max_steps=100, val_check_interval=5, check_val_every_n_epoch=None)
settings["callbacks"] = [stop, ModelCheckpoint(save_top_k=-1)]
loaders = valid, valid
"""


@pytest.mark.parametrize(("patience", "name"), [(3, None), (4, "the last epoch")])
def test_a_pipeline_against_a_port_that_validates_by_steps(verify_scripts, patience, name):
    assert_verdict(verify_scripts(PIPELINE, PORT + BY_STEPS.format(patience) + FIT), name)
