"""The same few calls in the spelling of each generation."""

import importlib
from pathlib import Path

import pytest

import bridge

every_generation = pytest.mark.parametrize("generation", [19, 20, 21, 22])


def module(generation, name="dl"):
    return getattr(importlib.import_module(f"bridge.compat.v{generation}"), name)


def dl_of(release):
    """It stays installed, so the test needs the fixture `restore_release`."""
    bridge.install(release)
    return importlib.import_module("catalyst.dl")


def served(release, name):
    """What `catalyst.{name}` is. Like `dl_of`, it leaves the release installed."""
    bridge.install(release)
    path, _, attribute = f"catalyst.{name}".rpartition(".")
    return getattr(importlib.import_module(path), attribute)


def train(generation, arguments, runner=None, metric="loss", **options):
    """Trains, and ranks the epochs by the lowest `metric` of the validation loader."""
    runner = runner or module(generation).SupervisedRunner()
    if generation < 21:
        ranking = {"main_metric": metric}
    else:
        ranking = {"valid_loader": "valid", "valid_metric": metric, "minimize_valid_metric": True}
    runner.train(**arguments, **ranking, **options)
    return runner


def callback(generation, order=1, **hooks):
    """A callback of functions that take the runner, or in 19.x its state."""
    methods = {name: lambda _, runner, hook=hook: hook(runner) for name, hook in hooks.items()}
    return type("Hooks", (module(generation).Callback,), methods)(order)


def metric_callback(generation, name, function):
    dl = module(generation)
    if generation < 21:
        return dl.MetricCallback(name, function)
    return dl.FunctionalMetricCallback("logits", "targets", function, name)


def valid_metrics(generation, runner):
    if generation == 19:
        return runner.state.metrics.valid_values
    return runner.valid_metrics if generation == 20 else runner.epoch_metrics["valid"]


def checkpoint_file(generation, name, logdir="logs"):
    """`best` or `last`."""
    return Path(logdir, "checkpoints", f"model.{name}.pth" if generation == 22 else f"{name}.pth")
