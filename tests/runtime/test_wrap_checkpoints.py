"""A Trainer's own checkpoints: `ckpt_path`, and `load_from_checkpoint`."""

from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

import bridge
from bridge.errors import UnsupportedError
from tests.each_generation import checkpoint_file, every_generation, module
from tests.parts import assert_same, make_loaders, make_model, training, worsening_loaders
from tests.runtime.wrapping import plain_loss, plain_training, trainer, wrapped

pytestmark = pytest.mark.usefixtures("folder")


def scheduled(seed=None):
    arguments = training()
    if seed is not None:  # as in a new process, whose first weights are others
        torch.manual_seed(seed)
        arguments["model"][0].reset_parameters()
    return arguments | {"scheduler": StepLR(arguments["optimizer"], step_size=3, gamma=0.5)}


def fit_saving(module, saver=None, **options):
    saver = saver or ModelCheckpoint("saved", "{epoch}", save_top_k=-1)
    callbacks = [saver, *options.pop("callbacks", ())]
    fitter = trainer(enable_checkpointing=True, callbacks=callbacks, **options)
    fitter.fit(module)
    return fitter


@every_generation
@pytest.mark.parametrize(
    "options",
    [{}, {"check_val_every_n_epoch": 2}, {"val_check_interval": 0.5, "accumulate_grad_batches": 2}],
    ids=["default", "every_other_epoch", "twice_an_epoch"],
)
def test_a_fit_continues_bit_for_bit(generation, options):
    path = fit_saving(wrapped(generation, scheduled()), max_epochs=2, **options).checkpoint_callback
    arguments, fitter = scheduled(seed=7), trainer(max_epochs=5, **options)
    fitter.fit(wrapped(generation, arguments), ckpt_path=path.best_model_path, weights_only=True)
    accumulate = options.get("accumulate_grad_batches", 1)
    assert_same(arguments["model"], plain_training(generation, scheduled(), 5, accumulate)[-1])
    assert (fitter.current_epoch, fitter.global_step) == (5, 25 if accumulate == 1 else 15)


@every_generation
def test_a_checkpoint_saved_after_a_fit_continues_twice(generation):
    path = None
    for epochs in (1, 2, 4):
        arguments, fitter = scheduled(seed=path and 7), trainer(max_epochs=epochs)
        fitter.fit(wrapped(generation, arguments), ckpt_path=path)
        fitter.save_checkpoint(path := f"{epochs}.ckpt")
    assert_same(arguments["model"], plain_training(generation, scheduled(), 4)[-1])


@every_generation
def test_the_same_module_goes_back_to_an_earlier_checkpoint(generation):
    same = wrapped(generation, arguments := scheduled())
    fit_saving(same, max_epochs=4)
    trainer(max_epochs=5).fit(same, ckpt_path="saved/epoch=0.ckpt")
    assert_same(arguments["model"], plain_training(generation, scheduled(), 5)[-1])


def test_patience_and_a_callbacks_own_state_go_on():
    class Counting(module(22).Callback):
        def on_epoch_end(self, runner):
            self.epochs = [*getattr(self, "epochs", ()), runner.epoch_step]

    def parts():
        arguments = training(loaders=worsening_loaders())
        stepper = module(22).SchedulerCallback(loader_key="valid", metric_key="loss")
        stopper = module(22).EarlyStoppingCallback(4, "valid", "loss", minimize=True)
        plateau = ReduceLROnPlateau(arguments["optimizer"], patience=2)
        return arguments | {"scheduler": plateau, "callbacks": [Counting(1), stepper, stopper]}

    fit_saving(wrapped(22, parts()), max_epochs=3)
    trainer(max_epochs=9).fit(wrapped(22, arguments := parts()), ckpt_path="saved/epoch=2.ckpt")
    assert arguments["callbacks"][0].epochs == [1, 2, 3, 4, 5]
    assert arguments["optimizer"].param_groups[0]["lr"] == pytest.approx(0.02)


def test_lightnings_early_stopping_goes_on():
    def worsening():
        return wrapped(22, training(loaders=worsening_loaders()))

    fit_saving(worsening(), max_epochs=2, callbacks=[EarlyStopping("valid/loss", patience=3)])
    fitter = trainer(max_epochs=9, callbacks=[EarlyStopping("valid/loss", patience=3)])
    fitter.fit(worsening(), ckpt_path="saved/epoch=1.ckpt")
    assert fitter.current_epoch == 4


def test_catalysts_own_scheduler_leaves_a_checkpoint_that_loads_safely():
    def cycling():
        arguments, kind = training(), module(22, "contrib").schedulers.OneCycleLRWithWarmup
        return arguments | {"scheduler": kind(arguments["optimizer"], 4, lr_range=(0.2, 0.01))}

    fit_saving(wrapped(22, whole := cycling()), max_epochs=4)
    continued = wrapped(22, arguments := cycling())
    trainer(max_epochs=4).fit(continued, ckpt_path="saved/epoch=1.ckpt", weights_only=True)
    assert_same(arguments["model"], whole["model"].state_dict())


@pytest.mark.parametrize(
    ("saving", "limit"),
    [({"every_n_train_steps": 3}, {}), ({"save_weights_only": True}, {}), ({}, {"max_steps": 3})],
    ids=["middle_of_an_epoch", "weights_only", "cut_epoch"],
)
def test_a_checkpoint_that_would_not_continue_exactly_is_refused(saving, limit):
    saver = ModelCheckpoint("saved", **saving)
    fit_saving(wrapped(22), saver, max_epochs=1, **limit)
    fitter = trainer(max_epochs=2)
    with pytest.raises(UnsupportedError, match="`ckpt_path` needs a whole checkpoint"):
        fitter.fit(wrapped(22), ckpt_path=saver.best_model_path)
    assert fitter.global_step == 0


def test_a_trainer_that_has_run_needs_a_checkpoint():
    (fitter := trainer(max_epochs=1)).fit(same := wrapped(22))
    fitter.fit_loop.max_epochs = 2
    with pytest.raises(UnsupportedError, match="ckpt_path"):
        fitter.fit(same)


def test_a_checkpoint_holds_each_tensor_once(folder):
    model = torch.nn.Sequential(torch.nn.Linear(4, 2**15), torch.nn.Linear(2**15, 3))
    fit_saving(wrapped(22, training(model=model, lr=1e-5)), max_epochs=1)
    weights_and_momentum = 2 * 4 * sum(parameter.numel() for parameter in model.parameters())
    assert (folder / "saved/epoch=0.ckpt").stat().st_size < 1.1 * weights_and_momentum


@every_generation
def test_load_from_checkpoint_then_predict_and_test(generation):
    fit_saving(wrapped(generation, trained := training()), max_epochs=2)
    loaded = bridge.WrappedRunner.load_from_checkpoint(
        "saved/epoch=1.ckpt",
        runner=module(generation).SupervisedRunner(),
        model=make_model(),
        criterion=trained["criterion"],
        **({"optimizer": None} if generation == 19 else {}),
    )
    loader = make_loaders()["valid"]
    features = loader.dataset.tensors[0]
    expected = trained["model"].eval()(features)
    assert torch.equal(loaded.eval()(features), expected)
    predicted = torch.cat([batch["logits"] for batch in trainer().predict(loaded, loader)])
    torch.testing.assert_close(predicted, expected)
    whole = torch.utils.data.DataLoader(loader.dataset, 4)
    tested = trainer().test(loaded, whole, verbose=False)[0]
    assert tested["test/loss"] == pytest.approx(plain_loss(trained["model"], loader))


def test_a_runner_that_builds_its_model_gets_the_weights_once_it_has():
    class Building(module(22).SupervisedRunner):
        def get_loaders(self):
            return make_loaders()

        def get_model(self):
            return make_model()

    fit_saving(wrapped(22, trained := training()), max_epochs=1)
    loaded = bridge.WrappedRunner.load_from_checkpoint("saved/epoch=0.ckpt", runner=Building())
    trainer().predict(loaded, make_loaders()["valid"])
    assert_same(loaded.model, trained["model"].state_dict())
    trainer(max_epochs=1).fit(loaded)  # it builds the model again, and has no optimizer
    assert_same(loaded.model, trained["model"].state_dict())


def with_logdir(generation, logdir, **more):
    ranking = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    arguments = training(**more)
    return arguments, wrapped(
        generation, arguments, logdir=logdir, **ranking if generation > 20 else {}
    )


def weights_in(path):
    stored = torch.load(path)
    return stored.get("model_state_dict", stored)


@every_generation
@pytest.mark.parametrize("loaders", [make_loaders, worsening_loaders])
def test_a_new_logdir_gets_the_runners_files_and_the_old_one_keeps_them(generation, loaders):
    fit_saving(with_logdir(generation, "old", loaders=loaders())[1], max_epochs=2)
    files = {path: path.read_bytes() for path in Path("old").rglob("*.pth")}
    _, resumed = with_logdir(generation, "new", loaders=loaders())
    trainer(max_epochs=4).fit(resumed, ckpt_path="saved/epoch=1.ckpt")
    assert {path: path.read_bytes() for path in Path("old").rglob("*.pth")} == files
    history = plain_training(generation, training(loaders=loaders()), 4)
    best = weights_in(checkpoint_file(generation, "best", "new"))
    assert_same(best, history[-1 if loaders is make_loaders else 0])
    assert all(path.read_text().startswith("step") for path in Path("new").rglob("*.csv"))


@pytest.mark.parametrize("generation", [20, 21, 22])
def test_an_abandoned_epoch_does_not_pass_for_the_best(generation):
    fit_saving(with_logdir(generation, "logs")[1], max_epochs=4)
    _, loading = with_logdir(generation, "logs", load_best_on_end=True)
    with pytest.raises(UnsupportedError, match="replaced or deleted"):
        trainer(max_epochs=3).fit(loading, ckpt_path="saved/epoch=1.ckpt")
    _, worse = with_logdir(generation, "logs", loaders=worsening_loaders())
    with pytest.warns(UserWarning, match="only a better epoch"):
        trainer(max_epochs=3).fit(worse, ckpt_path="saved/epoch=1.ckpt")
    assert not checkpoint_file(generation, "best").exists()
    fourth = plain_training(generation, training(), 4)[-1]
    assert_same(
        weights_in("logs/earlier/1/best" + (".model" * (generation == 22)) + ".kept"), fourth
    )


@every_generation
def test_a_rerun_that_never_validates_sets_the_earlier_best_aside(generation):
    trainer(max_epochs=1).fit(with_logdir(generation, "logs")[1])
    trainer(max_epochs=2, check_val_every_n_epoch=3).fit(with_logdir(generation, "logs")[1])
    assert not checkpoint_file(generation, "best").exists()
    assert list(Path("logs/earlier").glob("*/best*.kept"))


def test_a_datamodules_state_is_restored_before_its_loaders_are_taken():
    class Drawing(lightning.LightningDataModule):
        def __init__(self, is_right):
            super().__init__()
            self.is_right = is_right

        def state_dict(self):
            return {"is_right": self.is_right}

        def load_state_dict(self, state):
            self.is_right = state["is_right"]

        def train_dataloader(self):
            return make_loaders()["train" if self.is_right else "valid"]

    path = None
    for epochs in (1, 3):
        arguments = {name: part for name, part in training().items() if name != "loaders"}
        fitter = trainer(max_epochs=epochs)
        fitter.fit(wrapped(22, arguments), Drawing(is_right=epochs == 1), ckpt_path=path)
        fitter.save_checkpoint(path := "last.ckpt")
    assert_same(arguments["model"], plain_training(22, training(), 3)[-1])
