"""The means and the best epoch of 19.x and 20.x."""

from types import SimpleNamespace

import pytest
import torch

from bridge.errors import UsageError
from bridge.runtime.host import Host
from tests.each_generation import dl_of

pytestmark = pytest.mark.usefixtures("restore_release")

# The second epoch is not validated, and its training loss is the lowest of all.
EPOCHS = [{"train": 5, "valid": 3}, {"train": 1}, {"train": 4, "valid": 2}]
EXPECTED = [({"loss": 3}, True, 3), ({}, False, 3), ({"loss": 2}, True, 2)]


def test_an_epoch_of_19_without_validation_has_no_score():
    manager, seen = dl_of("19.11.1").RunnerState().metrics, []
    for losses in EPOCHS:
        manager.begin_epoch()
        for loader, loss in losses.items():
            manager.begin_loader(loader)
            manager.begin_batch()
            manager.add_batch_value("loss", loss)
            manager.end_batch()
            manager.end_loader()
        manager.end_epoch_train()
        seen.append((manager.valid_values, manager.is_best, manager.best_main_metric_value))
    assert seen == EXPECTED


def test_a_validation_loader_of_19_that_ran_must_have_the_main_metric():
    manager = dl_of("19.11.1").RunnerState().metrics
    manager.begin_epoch()
    manager.begin_loader("valid")
    manager.end_loader()
    with pytest.raises(UsageError, match="`valid`"):
        manager.end_epoch_train()


def test_an_epoch_of_20_without_validation_has_no_score():
    dl, seen = dl_of("20.12"), []
    manager, state = dl.ValidationManagerCallback(), SimpleNamespace(_host=Host())
    state.stage, state.valid_loader, state.best_valid_metrics = "train", "valid", {}
    state.main_metric, state.minimize_metric = "loss", True
    for losses in EPOCHS:
        state._host.skipped_loaders = frozenset({"valid"} - losses.keys())
        manager.on_epoch_start(state)
        state.epoch_metrics = {f"{loader}_loss": loss for loader, loss in losses.items()}
        manager.on_epoch_end(state)
        seen.append((state.valid_metrics, state.is_best_valid, state.best_valid_metrics["loss"]))
    assert seen == EXPECTED


@pytest.mark.parametrize(
    ("release", "names"),
    [
        ("20.06", {"loader_name": "valid", "stage_name": "train"}),
        ("20.12", {"loader_key": "valid", "stage": "train"}),
    ],
)
def test_the_managers_of_20_on_a_stand_in(release, names):
    dl = dl_of(release)
    means, validation = dl.MetricManagerCallback(), dl.ValidationManagerCallback()
    ranking = {"valid_loader": "valid", "main_metric": "loss", "minimize_metric": True}
    runner = SimpleNamespace(**names, **ranking, best_valid_metrics={})
    means.on_epoch_start(runner)
    means.on_loader_start(runner)
    for runner.batch_size, loss in [(3, 1.0), (1, 5.0)]:
        means.on_batch_start(runner)
        runner.batch_metrics["loss"] = torch.tensor(loss)
        means.on_batch_end(runner)
    means.on_loader_end(runner)
    validation.on_epoch_end(runner)
    assert (runner.best_valid_metrics, runner.is_best_valid) == ({"loss": 2}, True)


def test_a_batch_metric_of_several_numbers_is_refused_by_name():
    manager = dl_of("19.11.1").RunnerState().metrics
    manager.begin_batch()
    with pytest.raises(UsageError, match="`pair` must be one number"):
        manager.add_batch_value("pair", torch.ones(2))
