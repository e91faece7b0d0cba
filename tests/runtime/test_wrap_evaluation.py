"""`test`, `validate`, datamodules, and how often a wrapped runner validates."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader

import bridge
from bridge.errors import BridgeError
from bridge.settings import trainer_options
from tests.each_generation import checkpoint_file, dl_of, every_generation, module, train
from tests.migration import projects
from tests.parts import assert_same, make_loaders, rows, training, worsening_loaders
from tests.runtime.wrapping import plain_loss, plain_training, trainer, wrapped

pytestmark = pytest.mark.usefixtures("folder")
TEST_LOADER = DataLoader(rows(24, seed=2), 8)


class Data(lightning.LightningDataModule):
    def setup(self, stage):
        self.loaders = make_loaders()

    def train_dataloader(self):
        return self.loaders["train"]


class AllData(Data):
    def val_dataloader(self):
        return DataLoader(self.loaders["valid"].dataset, 4)

    def test_dataloader(self):
        return TEST_LOADER

    predict_dataloader = test_dataloader


def without_loaders(**more):
    return {name: part for name, part in training(**more).items() if name != "loaders"}


def accuracy(generation):
    keys = {"input_key": "logits", "target_key": "targets"} if generation > 20 else {}
    return module(generation).AccuracyCallback(**keys)


def ranking(generation):
    ranked = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    return ranked if generation > 20 else {}


def validations():
    steps = []
    return steps, LambdaCallback(on_validation_end=lambda fit, _: steps.append(fit.global_step))


@every_generation
def test_test_and_validate_report_the_runners_metrics(generation):
    arguments = training(callbacks=[accuracy(generation)])
    (fitter := trainer(max_epochs=1)).fit(trained := wrapped(generation, arguments))
    model, (features, labels) = arguments["model"], TEST_LOADER.dataset.tensors
    right = (model.eval()(features).argmax(1) == labels).float().mean().item()
    for call, prefix in ((fitter.test, "test"), (fitter.validate, "valid")):
        (metrics,) = call(trained, TEST_LOADER, verbose=False)
        assert metrics[f"{prefix}/loss"] == pytest.approx(plain_loss(model, TEST_LOADER))
        assert metrics[f"{prefix}/accuracy01"] == pytest.approx(
            right * (100 if generation == 19 else 1)
        )
        assert all(name.startswith(f"{prefix}/") for name in metrics)
    assert_same(model, plain_training(generation, training(), 1)[-1])


@every_generation
def test_an_untrained_module_is_tested_on_several_loaders_and_trains_as_ever(generation):
    arguments = training(loaders={"train": make_loaders()["train"]})
    untrained = wrapped(
        generation, arguments, **({"valid_loader": "train"} if generation < 21 else {})
    )
    other = DataLoader(rows(8, seed=3), 8)
    (metrics,) = trainer().test(untrained, [TEST_LOADER, other], verbose=False)
    assert metrics["test/loss"] == pytest.approx(plain_loss(arguments["model"], TEST_LOADER))
    assert metrics["test_1/loss"] == pytest.approx(plain_loss(arguments["model"], other))
    trainer(max_epochs=1).fit(untrained)
    assert_same(arguments["model"], plain_training(generation, training(), 1)[-1])


def test_testing_the_best_checkpoint():
    saver, arguments = ModelCheckpoint(monitor="valid/loss"), training(loaders=worsening_loaders())
    fitter = trainer(max_epochs=3, enable_checkpointing=True, callbacks=[saver])
    fitter.fit(wrapped(22, arguments))
    (metrics,) = fitter.test(dataloaders=TEST_LOADER, ckpt_path="best", verbose=False)
    plain_training(22, first := training(loaders=worsening_loaders()), 1)
    assert metrics["test/loss"] == pytest.approx(plain_loss(first["model"], TEST_LOADER))


@every_generation
def test_a_datamodule_serves_every_call(generation):
    arguments, data = without_loaders(), AllData()
    (fitter := trainer(max_epochs=2)).fit(
        trained := wrapped(generation, arguments), datamodule=data
    )
    model = arguments["model"]
    assert_same(model, plain_training(generation, training(), 2)[-1])
    valid = pytest.approx(plain_loss(model, data.val_dataloader()))
    assert fitter.callback_metrics["valid/loss"].item() == valid
    assert fitter.validate(trained, data, verbose=False)[0]["valid/loss"] == valid
    tested = fitter.test(trained, data, verbose=False)[0]["test/loss"]
    assert tested == pytest.approx(plain_loss(model, TEST_LOADER))
    assert len(fitter.predict(trained, data)) == 3


@every_generation
@pytest.mark.parametrize("given", ["datamodule", "loader", "loader_over_own"])
def test_training_without_validation_on_what_the_trainer_is_given(generation, given):
    arguments = (
        training(loaders=worsening_loaders()) if given == "loader_over_own" else without_loaders()
    )
    data = Data() if given == "datamodule" else make_loaders()["train"]
    trainer(max_epochs=2).fit(wrapped(generation, arguments), data)
    assert_same(arguments["model"], plain_training(generation, training(), 2)[-1])


def test_a_datamodules_batch_hooks_are_called():
    class Doubling(Data):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return 2 * batch[0], batch[1]

    arguments, plain = without_loaders(), training()
    trainer(max_epochs=2).fit(wrapped(22, arguments), Doubling())
    plain["loaders"]["train"].dataset.tensors[0].mul_(2)
    assert_same(arguments["model"], plain_training(22, plain, 2)[-1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: trainer().fit(wrapped(22, without_loaders())), "no loader to train on"),
        (lambda: trainer().test(wrapped(22)), "no loader to test on"),
        (lambda: trainer().fit(wrapped(22), [TEST_LOADER] * 2), "several training loaders"),
    ],
)
def test_missing_or_unfit_data_is_named(call, words):
    with pytest.raises(BridgeError, match=words):
        call()


@every_generation
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"check_val_every_n_epoch": 2}, [10]),
        ({"val_check_interval": 0.5}, [2, 5, 7, 10, 12, 15]),
        ({"val_check_interval": 0.5, "check_val_every_n_epoch": 2}, [7, 10]),
        ({"limit_val_batches": 0}, []),
    ],
    ids=["every_other_epoch", "twice_an_epoch", "both", "never"],
)
def test_when_it_validates_leaves_the_training_as_it_is(generation, options, expected):
    def scheduled():
        arguments = training()
        return arguments | {"scheduler": StepLR(arguments["optimizer"], 1, 0.5)}

    (steps, watch), arguments = validations(), scheduled()
    module = wrapped(generation, arguments, logdir="logs", **ranking(generation))
    trainer(max_epochs=3, callbacks=[watch], **options).fit(module)
    assert steps == expected
    assert_same(arguments["model"], plain_training(generation, scheduled(), 3)[-1])


@every_generation
def test_the_runners_callbacks_count_only_validated_epochs(generation):
    dl, arguments = module(generation), training(loaders=worsening_loaders())
    if generation < 21:
        callbacks = [dl.EarlyStoppingCallback(3)]
    else:
        watched = {"loader_key": "valid", "metric_key": "loss"}
        callbacks = [
            dl.EarlyStoppingCallback(3, minimize=True, **watched),
            dl.SchedulerCallback(**watched),
        ]
    plateau = ReduceLROnPlateau(arguments["optimizer"], patience=9)
    with trainer_options(lambda: {"check_val_every_n_epoch": 2}):
        train(
            generation,
            arguments,
            callbacks=callbacks,
            scheduler=plateau,
            num_epochs=20,
            logdir="logs",
        )
    # 19.11 takes its first validation for a bad one.
    assert plateau.last_epoch == (3 if generation == 19 else 4)
    best = torch.load(checkpoint_file(generation, "best"), weights_only=False)
    second = plain_training(generation, training(loaders=worsening_loaders()), 2)[-1]
    assert_same(best.get("model_state_dict", best), second)


@pytest.mark.parametrize("generation", [20, 21, 22])
@pytest.mark.parametrize("skipped_by", ["trainer", "runner"])
def test_lightnings_callbacks_count_only_validated_epochs(generation, skipped_by):
    saver = ModelCheckpoint("saved", "{epoch}", monitor="valid/loss", save_top_k=-1)
    options, arguments = {"check_val_every_n_epoch": 2}, training(loaders=worsening_loaders())
    if skipped_by == "runner":
        keys = {"valid_loader_key": "valid", "valid_metric_key": "loss", "minimize": True}
        periodic = module(generation).PeriodicLoaderCallback(
            valid=2, **(keys if generation > 20 else {})
        )
        options, arguments = {}, arguments | {"callbacks": [periodic]}
    callbacks = [saver, EarlyStopping("valid/loss", patience=2)]
    fitter = trainer(max_epochs=20, enable_checkpointing=True, callbacks=callbacks, **options)
    fitter.fit(wrapped(generation, arguments))
    assert fitter.current_epoch == 6
    assert [path[-6] for path in saver.best_k_models] == ["1", "3", "5"]
    assert "on_train_epoch_end" not in vars(saver)


@every_generation
@pytest.mark.parametrize("least", [{"min_epochs": 5}, {"min_steps": 22}])
def test_the_runners_early_stop_waits_for_the_trainers_minimum(generation, least):
    keys = (
        {"loader_key": "valid", "metric_key": "loss", "minimize": True} if generation > 20 else {}
    )
    stopper = module(generation).EarlyStoppingCallback(1, **keys)
    arguments = training(loaders=worsening_loaders(), callbacks=[stopper])
    trainer(max_epochs=9, **least).fit(wrapped(generation, arguments))
    expected = plain_training(generation, training(loaders=worsening_loaders()), 5)[-1]
    assert_same(arguments["model"], expected)


@every_generation
def test_callbacks_read_a_validations_metrics_as_it_ends(generation):
    seen, arguments = [], training(loaders=worsening_loaders())

    def read(fitter, _):
        loss = plain_loss(arguments["model"], arguments["loaders"]["valid"])
        seen.append(fitter.callback_metrics["valid/loss"].item() - loss)

    watch = LambdaCallback(on_validation_epoch_end=read)
    trainer(max_epochs=2, callbacks=[watch]).fit(wrapped(generation, arguments))
    assert seen == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("limit", [0, 1])
def test_a_limit_on_validation_does_not_reach_inference(limit):
    model = training()["model"]
    with trainer_options(lambda: {"limit_val_batches": limit}):
        predicted = module(19).SupervisedRunner().predict_loader(model=model, loader=TEST_LOADER)
    assert len(predicted) == 24


@pytest.mark.usefixtures("restore_release")
def test_the_earliest_release_predicts_on_pairs():
    arguments = training()
    predicting = bridge.wrap(dl_of("19.6.3").SupervisedRunner(), **arguments)
    logits = torch.cat([batch["logits"] for batch in trainer().predict(predicting, TEST_LOADER)])
    torch.testing.assert_close(logits, arguments["model"].eval()(TEST_LOADER.dataset.tensors[0]))


@pytest.mark.parametrize("release", ["19.11.1", "20.12", "21.12"])
def test_a_stage_shorter_than_the_validation_period_is_still_handed_on(release, command):
    words = projects.write(release)
    done = command("fit", *words, "--trainer.max_epochs=1", "--trainer.check_val_every_n_epoch=2")
    assert done.returncode == 0, done.stderr
    rarely = torch.load("logs/checkpoints/best.pth")["model_state_dict"]
    assert command("fit", *words, "--trainer.max_epochs=1").returncode == 0
    assert_same(rarely, torch.load("logs/checkpoints/best.pth")["model_state_dict"])
    refused = command("fit", *words, "--trainer.limit_val_batches=0")
    assert refused.returncode == 2 and "without a best epoch" in refused.stderr
