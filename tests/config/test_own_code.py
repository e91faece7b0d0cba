"""What looks like a mistake, but runs because of the project's own code, is not refused."""

import json
from pathlib import Path

import pytest

from tests.config.generations import PROJECTS, write

OWN_SECTION = """
Experiment.get_criterion = lambda self, stage: torch.nn.CrossEntropyLoss()
"""
EDITED_AT_FIRST = """
class Experiment(Experiment):
    def __init__(self, config):
        super().__init__(repaired(config))

def repaired(config):
    config["stages"]["third"]["optimizer_params"]["lr"] = 0.1
    return config
"""
EDITED_LATER = """
class Experiment(Experiment):
    def get_datasets(self, stage):
        self.stages_config["third"]["optimizer_params"]["lr"] = 0.1
        return super().get_datasets(stage)
"""
REGISTERED_LATER = """
class Experiment(Experiment):
    def get_datasets(self, stage):
        registry.Optimizer(torch.optim.Adam, name="Late")
        return super().get_datasets(stage)
"""
DECORATED = """
import functools
def forgiving(make):
    @functools.wraps(make)
    def wrapper(extra=None, **kwargs):
        return make(**kwargs)
    return wrapper

@registry.Model
@forgiving
def build(width: int = 4):
    return Net()
"""
OWN_METRICS = """
from catalyst.dl import SupervisedRunner
class Runner(SupervisedRunner):
    def on_loader_end(self, runner):
        super().on_loader_end(runner)
        self.epoch_metrics["both"] = {"loss": 1.0}
"""


@pytest.mark.parametrize(
    ("release", "changes", "source", "warning"),
    [
        ("19", [("CrossEntropyLoss", "mine")], OWN_SECTION, None),
        ("19", [("lr: 0.001", "lr: auto")], EDITED_AT_FIRST, "must be a number"),
        ("20", [("lr: 0.001", "lr: auto")], EDITED_LATER, "must be a number"),
        ("20", [("Adam", "Late")], REGISTERED_LATER, "nothing is registered"),
        ("20", [("model: Net", "{model: build, extra: 1, width: auto}")], DECORATED, None),
        ("20", [("num_epochs: 1", "num_epoch: 1")], "", "did you mean `num_epochs`"),
        ("20", [("patience: 3", "patience: 3\n        minimize: flase")], "", "counts as true"),
        ("21", [("logdir: logs\n", "logdir: ${run}\n")], "", "not rendered"),
        (
            "22",
            [
                ("catalyst.runners.SupervisedRunner", "src.Runner"),
                ("loader_key: valid", "loader_key: both"),
            ],
            OWN_METRICS,
            "no loader `both`",
        ),
    ],
    ids=lambda it: it if it in list(PROJECTS) else "",
)
def test_it_runs(command, release, changes, source, warning):
    write(release, *changes, source=source)
    done = command("fit", "c.yml", "--catalyst", release)
    assert done.returncode == 0, done.stderr
    assert warning in done.stderr if warning else "c.yml:" not in done.stderr


def test_an_experiment_that_only_reads_its_config_is_still_checked(command):
    source = """
class Experiment(Experiment):
    def __init__(self, config):
        super().__init__(config)
        self.name = config["args"].get("name") or self._config["model_params"]["model"]
"""
    write("20", ("Adam", "Adamm"), source=source)
    assert command("fit", "c.yml", "--catalyst", "20").returncode == 2
    assert not Path("trained").exists()


PASS_ALONE = """
import json, pickle, random, sys, numpy, torch
from bridge.cli import fit

def generators():
    return pickle.dumps([random.getstate(), numpy.random.get_state(), torch.get_rng_state().tolist()])

request = fit.read_request(["c.yml", "--catalyst", sys.argv[1]], fit._parser())
request.command.settle(request.config, request.flags, [])
before = generators(), repr(request.config.data)
request.command.preflight(request.config)
print(json.dumps([before == (generators(), repr(request.config.data)), "drawing" in sys.modules]))
"""


@pytest.mark.parametrize("release", PROJECTS)
def test_the_pass_draws_nothing_and_imports_no_module_early(python, folder, release):
    write(release, *([("src.Net", "drawing.Net")] if release > "20" else []))
    Path("drawing.py").write_text("import torch\nfrom src import Net\nNOISE = torch.rand(1)")
    Path("go.py").write_text(PASS_ALONE)
    done = python.run(["python", "go.py", release], folder)
    assert json.loads(done.stdout) == [True, False], done.stderr
