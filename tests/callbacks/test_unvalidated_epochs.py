"""An epoch whose validation the Trainer leaves out counts for no decision, but is `last`."""

import copy
import os

import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from tests.each_generation import callback, checkpoint_file, every_generation, module, train
from tests.parts import assert_same, training

pytestmark = pytest.mark.usefixtures("folder")


def run(generation, arguments, validated, callbacks=(), **options):
    """Three epochs, of which the host calls only `validated` so. Returns each one's weights."""
    history = []

    def end_epoch(runner):
        history.append(copy.deepcopy(arguments["model"].state_dict()))
        host = (runner if generation < 21 else runner.engine)._host
        host.skipped_loaders = frozenset(() if len(history) in validated else ["valid"])

    def start_epoch(runner):
        (runner if generation < 21 else runner.engine)._host.skipped_loaders = frozenset()

    first = callback(generation, 0, on_epoch_start=start_epoch, on_epoch_end=end_epoch)
    options |= {"num_epochs": 3, "logdir": "logs", "callbacks": [first, *callbacks]}
    train(generation, arguments, **options)
    return history


def weights_in(generation, name):
    content = torch.load(checkpoint_file(generation, name), weights_only=False)
    return content.get("model_state_dict", content)


@every_generation
def test_without_any_validation_nothing_is_decided(generation):
    arguments = training(lr=0)
    watch = {} if generation < 21 else {"loader_key": "valid", "metric_key": "loss"}
    stopping = module(generation).EarlyStoppingCallback(1, minimize=True, **watch)
    plateau = arguments["scheduler"] = ReduceLROnPlateau(arguments["optimizer"])
    history = run(generation, arguments, (), [stopping])
    assert (len(history), plateau.last_epoch) == (3, 0)
    files = [name for name in os.listdir("logs/checkpoints") if name.endswith(".pth")]
    assert files
    assert all("last" in name for name in files)


@every_generation
def test_only_a_validated_epoch_is_the_best(generation):
    arguments = training()
    scheduler = arguments["scheduler"] = StepLR(arguments["optimizer"], 1, 0.9)
    history = run(generation, arguments, [2])
    assert scheduler.last_epoch == 3
    assert_same(weights_in(generation, "best"), history[1])
    assert_same(weights_in(generation, "last"), history[2])
