"""What would train differently without a word: it is honoured, or refused."""

from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, StochasticWeightAveraging, WeightAveraging

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl as dl22
from bridge.errors import UnsupportedError
from tests.parts import assert_same, make_loaders, make_model, plain_loop, scalars, training

pytestmark = pytest.mark.usefixtures("folder")
both = pytest.mark.parametrize("dl", [dl19, dl22], ids=["19", "22"])


def trainer(**options):
    return lightning.Trainer(logger=False, enable_checkpointing=False, accelerator="cpu", **options)


def test_a_callback_can_make_a_validation_loader_train():
    class Switch(dl19.Callback):
        def on_loader_start(self, state):
            state.need_backward = True

    given, plain = (training(model=make_model(dropout=0)) for _ in range(2))
    batches = {name: list(loader) for name, loader in given["loaders"].items()}
    dl19.SupervisedRunner().train(**given | {"loaders": batches}, callbacks=[Switch(0)])
    plain["loaders"] = {"train": batches["train"] + batches["valid"]}
    assert_same(given["model"], plain_loop(plain, 1)[-1])


def test_anomaly_detection_stays_on():
    class Look(dl22.Callback):
        def on_batch_end(self, runner):
            seen.add(torch.is_anomaly_enabled())

    seen = set()
    with torch.autograd.set_detect_anomaly(True):
        dl22.SupervisedRunner().train(**training(), callbacks=[Look(0)])
    assert seen == {True}


def test_setting_the_optimizer_up_again_replaces_it():
    class Restarting(dl22.SupervisedRunner):
        def get_optimizer(self, model):
            built.append(torch.optim.SGD(model.parameters(), lr=0.1))
            return built[-1]

    built = []
    runner = Restarting()
    runner.train(**training())
    runner._setup_optimizer()
    assert runner.optimizer is built[1]


def test_an_override_that_catalyst_shadowed_does_not_stop_the_saving():
    class Saver(dl22.CheckpointCallback):
        def on_epoch_end(self, runner): ...

    with pytest.warns(UserWarning, match="never called Saver.on_epoch_end"):
        dl22.SupervisedRunner().train(**training(), callbacks=[Saver("saved")])
    assert Path("saved/model.last.pth").is_file()


@both
def test_a_module_is_refused_once_its_runner_has_other_arguments(dl):
    runner, later = dl.SupervisedRunner(), training()
    first, second = bridge.wrap(runner, **training()), bridge.wrap(runner, **later)
    with pytest.raises(UnsupportedError, match="other arguments"):
        trainer(max_epochs=1).fit(first)
    trainer(max_epochs=1).fit(second)
    assert_same(later["model"], plain_loop(training(), 1)[-1])
    newest = training()
    assert bridge.wrap(runner, **newest).model is newest["model"]


@both
def test_one_trainers_epochs_do_not_outlast_it(dl):
    module = bridge.wrap(dl.SupervisedRunner(), **training(), num_epochs=3)
    trainer(max_epochs=1).fit(module)
    (later := trainer()).fit(module)
    assert later.current_epoch == 3


def test_weight_averaging_is_refused_where_it_would_average_nothing():
    class Building(dl22.SupervisedRunner):
        def get_model(self):
            return make_model()

    with pytest.raises(UnsupportedError, match="builds as it starts"):
        trainer(callbacks=WeightAveraging()).fit(bridge.wrap(Building(), loaders=make_loaders()))
    module = bridge.wrap(dl22.SupervisedRunner(), **training())
    with pytest.raises(UnsupportedError, match="WeightAveraging instead"):
        trainer(max_epochs=2, callbacks=StochasticWeightAveraging(0.1)).fit(module)


def test_a_skipped_validation_is_no_infinite_loss_to_lightning():
    skipping = dl22.PeriodicLoaderCallback("valid", "loss", True, valid=2)
    fitter = trainer(max_epochs=4, callbacks=EarlyStopping("valid/loss", strict=False))
    fitter.fit(bridge.wrap(dl22.SupervisedRunner(), **training(), callbacks=[skipping]))
    assert fitter.current_epoch == 4


@pytest.mark.parametrize(("dl", "run"), [(dl19, "valid_log"), (dl22, "tensorboard/valid")])
def test_validating_after_a_fit_leaves_its_curves_alone(dl, run):
    module = bridge.wrap(dl.SupervisedRunner(), **training(), logdir="logs")
    (fitter := trainer(max_epochs=2)).fit(module)
    fitter.validate(module)
    assert [step for step, _ in scalars(Path("logs", run))["loss/epoch"]] == [1, 2]


@both
def test_a_trained_module_predicts(dl):
    given = training()
    loader = given["loaders"]["valid"]
    module = bridge.wrap(dl.SupervisedRunner(), **given)
    (fitter := trainer(max_epochs=1)).fit(module)
    logits = torch.cat([it["logits"] for it in fitter.predict(module, loader)])
    torch.testing.assert_close(logits, given["model"].eval()(loader.dataset.tensors[0]))


@pytest.mark.parametrize("dl", [dl19, dl20, dl21, dl22], ids=["19", "20", "21", "22"])
@pytest.mark.parametrize("epochs", [np.int64(2), 2.0])
def test_the_number_of_epochs_may_be_of_any_type(dl, epochs):
    given, steps = training(), []
    given["optimizer"].register_step_post_hook(lambda *_: steps.append(1))
    dl.SupervisedRunner().train(**given, num_epochs=epochs)
    assert len(steps) == 10


def test_the_step_of_20_can_be_overridden():
    class Idle(dl20.OptimizerCallback):
        def _optimizer_step(self): ...

    given = training()
    dl20.SupervisedRunner().train(**given, callbacks=[Idle()])
    assert_same(given["model"], make_model().state_dict())


def test_the_aggregation_of_21_can_be_overridden():
    class Constant(dl21.MetricAggregationCallback):
        def _process_metrics(self, metrics, runner):
            metrics["total"] = 5.0

    runner = dl21.SupervisedRunner()
    runner.train(**training(), callbacks=[Constant("total")])
    assert runner.epoch_metrics["valid"]["total"] == 5.0


def test_a_subclass_may_use_the_bar_that_catalyst_had():
    class Bar(dl22.TqdmCallback):
        def on_batch_end(self, runner):
            self.tqdm.set_postfix(step=self.step)
            self.tqdm.update()
            self.step += 1

    dl22.SupervisedRunner().train(**training(), callbacks=[bar := Bar()])
    assert bar.step == 7
