"""Ranks that take different paths end with the cause, and never hang."""

import sys
from pathlib import Path

import pytest
import torch

from tests.each_generation import callback, every_generation, module
from tests.parts import training
from tests.scenarios import ENVIRONMENT, TWO, in_every_generation, rank


def with_hook(generation, hook):
    given = training(num_epochs=2)
    extra = callback(generation, on_batch_end=lambda _: hook(given["model"], given["optimizer"]))
    loaders = {"train": given.pop("loaders")["train"]}
    module(generation).SupervisedRunner().train(**given, loaders=loaders, callbacks=[extra])


def backward_on_one_rank(generation):
    with_hook(generation, lambda model, _: rank() or model(torch.ones(4)).sum().backward())


def step_on_one_rank(generation):
    with_hook(generation, lambda _, optimizer: rank() or optimizer.step())


def rate_changed_on_one_rank(generation):
    with_hook(generation, lambda _, it: rank() and it.param_groups[0].update(lr=0.5))


def error_caught_on_one_rank(generation):
    try:
        with_hook(generation, lambda *_: 1 / rank())
    except ZeroDivisionError:
        return "has left the training with ZeroDivisionError"


CAUSES = {
    backward_on_one_rank: "runs a backward pass",
    step_on_one_rank: "rank 0",
    rate_changed_on_one_rank: "at rates [[0.2]], but rank 1 took 1 optimizer steps, at rates [[0.5",
    error_caught_on_one_rank: "has left the training with ZeroDivisionError",
}
SCENARIOS = in_every_generation(*CAUSES)


@every_generation
@pytest.mark.parametrize("scenario", CAUSES, ids=lambda it: it.__name__)
def test_both_ranks_are_told_the_cause(outcomes, generation, scenario):
    for outcome in outcomes[scenario.__name__, generation]:
        assert CAUSES[scenario] in outcome


LEAVING = """
import os, sys, torch
from catalyst import dl
from tests.parts import training

def at(place):
    if [place, os.environ["RANK"]] == sys.argv[1:3]:
        eval(sys.argv[3])

class Fuse(dl.Callback):
    def on_batch_end(self, runner):
        at("batch")

    def on_epoch_end(self, runner):
        at("epoch")

at("start")
dl.SupervisedRunner().train(**training(), callbacks=[Fuse(0)], num_epochs=2, ddp=True)
at("fold")
dl.SupervisedRunner().train(**training())
"""


@pytest.mark.parametrize(
    ("place", "who", "deed", "cause"),
    [
        ("start", "0", "1 / 0", "ZeroDivisionError"),
        ("batch", "0", "1 / 0", "ZeroDivisionError"),
        ("batch", "1", "1 / 0", "ZeroDivisionError"),
        ("start", "1", "sys.exit()", "rank 1 has ended, but rank 0 starts a training"),
        ("batch", "1", "sys.exit()", "rank 1 has left the training with SystemExit"),
        ("batch", "1", "os._exit(0)", "another rank ended while this one waits for it"),
        ("fold", "0", "sys.exit()", "rank 0 has ended, but rank 1 starts a training"),
        ("epoch", "0", "torch.distributed.barrier()", "rank 0 waits in a collective call"),
    ],
)
def test_one_rank_that_leaves_ends_all(python, folder, place, who, deed, cause):
    Path("leaving.py").write_text(LEAVING)
    run = [sys.executable, "-m", "bridge", "run", "--catalyst", "22", *TWO, "leaving.py"]
    done = python.run([*run, place, who, deed], folder, ENVIRONMENT, warm_child=True)
    assert done.returncode == 1
    assert cause in done.stderr
