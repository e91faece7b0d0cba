"""Trainings from Python, outside any command, that must not cost or fake a folder's weights."""

from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from tests.each_generation import checkpoint_file, every_generation, module, train
from tests.migration import projects
from tests.parts import make_loaders, rows, training

pytestmark = pytest.mark.usefixtures("folder")


@every_generation
def test_a_second_call_keeps_the_best_weights_of_the_first(generation):
    runner = train(generation, training(), logdir="logs", num_epochs=2)
    best = checkpoint_file(generation, "best").read_bytes()
    assert not Path("logs/earlier").exists()

    with pytest.warns(BridgeWarning, match="best weights are kept in logs/earlier/1"):
        train(generation, training(lr=0.01), runner, logdir="logs", num_epochs=2)

    name = "best.model.kept" if generation == 22 else "best.kept"
    assert Path("logs/earlier/1", name).read_bytes() == best
    assert checkpoint_file(generation, "best").read_bytes() != best


def test_without_a_best_file_the_last_weights_are_kept():
    first = training()
    module(22).SupervisedRunner().train(**first, logdir="logs")
    with pytest.warns(BridgeWarning, match="kept in logs/earlier/1"):
        module(22).SupervisedRunner().train(**training(lr=0.01), logdir="logs")
    kept = torch.load("logs/earlier/1/model.last.kept")
    torch.testing.assert_close(kept, first["model"].state_dict(), rtol=0, atol=0)


@every_generation
def test_a_training_loader_without_batches_is_refused_by_name(generation):
    loaders = make_loaders() | {"train": DataLoader(rows(4), batch_size=8, drop_last=True)}
    with pytest.raises(BridgeError, match="the loader `train`"):
        train(generation, training(loaders=loaders), logdir="logs")
    assert not checkpoint_file(generation, "best").exists()


@every_generation
def test_so_is_a_generator_that_has_run_out(generation):
    loaders = make_loaders()
    loaders["train"] = iter([*loaders["train"]])
    with pytest.raises(BridgeError, match="the loader `train` gives no batch"):
        train(generation, training(loaders=loaders), num_epochs=2)


def test_a_later_stage_does_not_start_from_an_earlier_runs_weights(command):
    assert command("fit", *projects.write("19.11.1")).returncode == 0
    unsaved = projects.write("19.11.1", lambda it: it["stages"]["callbacks_params"].pop("saver"))
    done = command("fit", *unsaved)
    assert done.returncode == 2 and "best.pth, which is from an earlier run" in done.stderr


@pytest.mark.filterwarnings("ignore::bridge.notices.BridgeWarning")
@pytest.mark.parametrize("check", [False, True])
def test_folds_and_smoke_tests_do_not_push_out_an_earlier_runs_weights(check, command):
    assert command("fit", *projects.write("20.12")).returncode == 0
    best = checkpoint_file(20, "best").read_bytes()
    for _ in range(6):
        train(20, training(), logdir="logs", check=check)
    kept = sorted(Path("logs/earlier").glob("*/best.kept"))
    assert kept[0].read_bytes() == best and len(kept) == (1 if check else 4)
