"""A NaN metric never becomes the best, not even in the first epoch."""

import copy
import json
import math
from pathlib import Path

import pytest
import torch

import bridge
from bridge.errors import ConfigError
from bridge.stepwise import BasicPipeline, BasicTrainer
from tests.each_generation import (
    callback,
    checkpoint_file,
    every_generation,
    metric_callback,
    module,
    train,
)
from tests.parts import assert_same, training
from tests.projects import write_project
from tests.stepwise.parts import make_pipeline, saved_steps

pytestmark = pytest.mark.usefixtures("folder")
NAN = math.nan


def run(generation, scores, *callbacks, **options):
    """The model, and its weights after each epoch."""
    given, history = training(), []

    def remember(_):
        history.append(copy.deepcopy(given["model"].state_dict()))

    scoring = metric_callback(generation, "score", lambda *_: scores[len(history)])
    callbacks = [scoring, callback(generation, on_epoch_end=remember), *callbacks]
    options = {"logdir": "logs", "num_epochs": len(scores), **options}
    train(generation, given, metric="score", callbacks=callbacks, **options)
    return given["model"], history


def listed_best(generation):
    if generation == 22:
        return json.loads(Path("logs/checkpoints/model.storage.json").read_text())["storage"][0][
            "metric"
        ]
    best = json.loads(Path("logs/checkpoints/_metrics.json").read_text()).get("best")
    return best and best.get("valid", best)["score"]


@every_generation
@pytest.mark.parametrize("scores", [[NAN, 2, 1, 3], [2, NAN, 1, NAN]], ids=["first", "later"])
def test_the_best_number_is_kept_listed_and_loaded(generation, scores):
    loading = {"load_best_on_end": True} if generation > 19 else {}
    model, history = run(generation, scores, **loading)
    best = torch.load(checkpoint_file(generation, "best"))
    assert_same(best.get("model_state_dict", best), history[2])
    assert listed_best(generation) == 1
    numbered = {it.name for it in Path("logs/checkpoints").glob("*[0-9].pth")}
    assert numbered == {"model.0003.pth" if generation == 22 else "train.3.pth"}
    assert_same(model, history[2 if loading else -1])


@every_generation
def test_without_any_number_there_is_no_best(generation, capsys):
    if generation == 19:
        model, history = run(generation, [NAN, NAN])
    else:
        with pytest.warns(UserWarning, match="NaN in every epoch"):
            model, history = run(generation, [NAN, NAN], load_best_on_end=True)
    assert_same(model, history[-1])
    assert checkpoint_file(generation, "last").exists()
    assert not list(Path("logs").rglob("*best*"))
    assert generation == 22 or listed_best(generation) is None
    assert "Best checkpoint" not in capsys.readouterr().out


@every_generation
def test_early_stopping_counts_nan_as_bad_and_goes_by_the_numbers(generation):
    stopping = module(generation).EarlyStoppingCallback
    stopper = stopping(3, "score") if generation < 21 else stopping(3, "valid", "score", True)
    _, history = run(generation, [NAN, 3, 2, 1, NAN, NAN, NAN, 0], stopper)
    assert len(history) == 7


def test_stepwise_patience_does_likewise():
    scores = iter([NAN, 3, 2, NAN, NAN, 0])

    class Scored(BasicPipeline):
        def validate(self):
            return {"loss": next(scores)}

    BasicTrainer(make_pipeline(Scored), "run", ckpt_freq=1, patience=2).train()
    assert saved_steps() == [1, 2, 3, 4, 5]


SCORING = """
import copy
from catalyst.dl import Callback
starts, ends = [], []

@registry.Callback
class Score(Callback):
    def __init__(self, scores):
        super().__init__(1)
        self.scores = iter(scores)

    def on_epoch_start(self, state):
        self.score = float(next(self.scores))
        starts.append(copy.deepcopy(state.model.state_dict()))

    def on_batch_end(self, state):
        state.metrics.add_batch_value("score", self.score)

    def on_epoch_end(self, state):
        ends.append(copy.deepcopy(state.model.state_dict()))
        state.model.history = starts, ends
"""


def two_stages(scores):
    stages = {
        "state_params": {"num_epochs": len(scores), "main_metric": "score"},
        "callbacks_params": {"score": {"callback": "Score", "scores": scores}},
        "tune": {},
    }
    return bridge.fit(*write_project(SCORING, {"stages": stages}), catalyst="19.11.1")


def test_the_next_stage_starts_from_the_best_number():
    starts, ends = two_stages(["nan", 1, 2]).model.history
    assert_same(starts[3], ends[1])


def test_the_next_stage_has_nothing_to_start_from_without_a_number():
    with pytest.raises(ConfigError, match="NaN in every epoch"):
        two_stages(["nan"])
