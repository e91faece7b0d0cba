import csv
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from torch.testing import assert_close

from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from bridge.settings import trainer_options
from bridge.stepwise import BasicPipeline, BasicTrainer
from tests.stepwise.parts import curve, make_pipeline, plain_loop, saved_steps

pytestmark = pytest.mark.usefixtures("folder")


class Scripted(BasicPipeline):
    def __init__(self, validations, steps=None):
        self.name, self.saved = "scripted", []
        self.validations, self.steps = iter(validations), iter(steps or ())

    def train_step(self):
        return next(self.steps, {"loss": 1.0})

    def validate(self):
        return next(self.validations)

    def checkpoint(self, save_path, step, val_metric=None):
        self.saved.append((step, val_metric))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_weights_and_random_draws_are_those_of_a_plain_loop(precision, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "7")
    weights, losses = plain_loop(make_pipeline(), 8, 3, bf16=precision != "32-true")
    generator = torch.get_rng_state()

    pipeline = make_pipeline()
    BasicTrainer(pipeline, "run", 3, 9).train(max_steps=8, precision=precision)

    assert_close(pipeline._net.state_dict(), weights)
    assert torch.equal(torch.get_rng_state(), generator)
    assert curve("loss_toy") == pytest.approx(dict(enumerate(losses, 1)))
    assert saved_steps() == list(curve("val_loss_toy")) == [3, 6, 8]
    assert_close(torch.load(next(Path("run/ckpt").glob("*-8")))["state_dict"], weights)


@pytest.mark.parametrize(("max_steps", "saved"), [(0, []), (1, [1]), (4, [2, 4])])
def test_max_steps_counts_steps_without_any_optimizer(max_steps, saved):
    pipeline = Scripted([{"loss": 1}] * 9)
    with trainer_options(lambda: {"max_steps": max_steps}):
        BasicTrainer(pipeline, "run", 2, 9).train()
    assert [step for step, _ in pipeline.saved] == saved


@pytest.mark.parametrize(
    ("mode", "key", "values"),
    [
        ("loss", "loss", [3, 4, 2, 2, 2]),
        ("score", "score", [1, 0, 2, 2, 1]),
        ("score", "reward", [1, 2, 3, 3, 3]),
        (None, "reward", [1, 2, 3, 3, 3]),
        (None, "loss", [3, 4, 2, 2, 2]),
    ],
)
def test_patience_counts_validations_without_strict_improvement(mode, key, values):
    pipeline = Scripted([{"loss": 0, "score": 0, key: torch.tensor(it)} for it in values])
    BasicTrainer(pipeline, "run", 1, 2, val_mode=mode).train()
    assert pipeline.saved == list(enumerate(values, 1))


def test_a_minimised_reward_is_pointed_out():
    with pytest.warns(BridgeWarning, match="lower `reward`"):
        BasicTrainer(Scripted([{"reward": 1}, {"reward": 2}]), "run", 1, 1, None, "loss").train()


@pytest.mark.parametrize(
    ("minimum", "steps"), [({}, 4), ({"min_steps": 7}, 8), ({"min_epochs": 3}, 6)]
)
def test_patience_ends_no_run_before_its_minimum(minimum, steps):
    pipeline = Scripted([{"loss": it} for it in range(5)])
    BasicTrainer(pipeline, "run", 2, 1).train(**minimum)
    assert pipeline.saved[-1][0] == steps


@pytest.mark.parametrize("key", ["loss", "reward"])
def test_the_bar_shows_a_smoothed_number(key, capsys):
    pipeline = Scripted([{"loss": 1}], [{key: 1.0}, {key: 101.0}])
    BasicTrainer(pipeline, "run", 2, 9).train(max_steps=2)
    assert f"{key}=2.000" in capsys.readouterr().out


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt, StopIteration])
def test_an_error_comes_out_after_terminating_and_keeps_the_curves(error):
    class Failing(BasicPipeline):
        def validate(self):
            raise error

    pipeline = make_pipeline(Failing)
    with pytest.raises(error):
        BasicTrainer(pipeline, "run", 2, 1).train()
    assert pipeline._train_batcher.terminations == pipeline._val_batcher.terminations == 1
    assert list(curve("loss_toy")) == [1, 2]


def test_an_earlier_run_is_refused_and_left_whole():
    Path("run/ckpt").mkdir(parents=True)
    Path("run/meta.json").write_text("{}")
    BasicTrainer(make_pipeline(), "run", 2, 1).train(max_steps=2)
    before = {it: it.read_bytes() for it in Path("run").rglob("*") if it.is_file()}

    with pytest.raises(FileExistsError, match="earlier run"):
        BasicTrainer(make_pipeline(), "run", 2, 1).train()
    assert {it: it.read_bytes() for it in Path("run").rglob("*") if it.is_file()} == before


def test_another_logger_gets_the_numbers_too():
    logger = CSVLogger("csv", name="", version="")
    BasicTrainer(make_pipeline(), "run", 2, 9).train(
        max_steps=4, logger=logger, log_every_n_steps=1
    )
    rows = list(csv.DictReader(Path("csv/metrics.csv").read_text().splitlines()))
    for column, tag in (("train/loss/batch", "loss_toy"), ("valid/loss", "val_loss_toy")):
        logged = [float(row[column]) for row in rows if row[column]]
        assert logged == pytest.approx(list(curve(tag).values()))


def test_a_stop_by_a_callback_is_followed_by_a_checkpoint():
    class Stop(Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == 4

    BasicTrainer(make_pipeline(), "run", 3, 9).train(callbacks=[Stop()])
    assert saved_steps() == [3, 4]


def test_max_epochs_counts_validations():
    BasicTrainer(make_pipeline(), "run", 3, 9).train(max_epochs=2)
    assert saved_steps() == [3, 6]


@pytest.mark.parametrize(
    ("own", "lightnings", "message"),
    [
        ({"ckpt_freq": 0}, {}, "ckpt_freq"),
        ({"patience": None}, {}, "patience"),
        ({"val_mode": "max"}, {}, "val_mode"),
        ({}, {"max_steps": 1.5}, "max_steps"),
        ({}, {"gradient_clip_val": 1}, "grad_fn"),
        ({}, {"num_sanity_val_steps": 2}, "`validate` first"),
        ({}, {"devcies": 1}, "did you mean `devices`"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_folder(own, lightnings, message):
    arguments = {"ckpt_freq": 1, "patience": 1} | own
    with pytest.raises(BridgeError, match=message):
        BasicTrainer(make_pipeline(), "run", **arguments).train(**lightnings)
    assert not Path("run").exists()


@pytest.mark.parametrize(("log", "message"), [({"rouge": 1}, r"only \['rouge'\]"), (0.5, "a dict")])
def test_a_validation_without_the_metric_is_explained(log, message):
    with pytest.raises(BridgeError, match=message):
        BasicTrainer(Scripted([log]), "run", 1, 1).train()


def test_an_override_of_the_trainers_loop_is_refused():
    class Own(BasicTrainer):
        def check_stop(self, metric):
            return True

    with pytest.raises(BridgeError, match="`check_stop`, which would never be called"):
        Own(make_pipeline(), "run", 1, 1).train()
