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


def test_a_stage_that_infers_may_share_a_saver_whose_loader_it_lacks(command):
    stage = """  infer:
    loaders: {batch_size: 8, datasets: {infer: {_target_: src.Rows}}}
    callbacks:
      saver: {_target_: CheckpointCallback, logdir: logs, minimize: true, loader_key: valid,
              metric_key: loss}
  third:"""
    write("21", ("  third:", stage))
    done = command("fit", "c.yml", "--catalyst", "21")
    assert done.returncode == 0 and "no loader" not in done.stderr, done.stderr


def test_a_module_may_put_another_on_the_path(command):
    source = "import sys; sys.path.append('lib')"
    write("22", ("torch.nn.CrossEntropyLoss", "losses.Mine"), source=source)
    Path("lib").mkdir()
    Path("lib/losses.py").write_text("from torch.nn import CrossEntropyLoss as Mine")
    done = command("fit", "c.yml", "--catalyst", "22")
    assert done.returncode == 0, done.stderr


def test_an_installed_package_may_register_names(python, folder):
    write("22", ("src.Net", "installed.Net"), ("torch.nn.CrossEntropyLoss", "Mine"))
    Path("site").mkdir()
    Path("site/installed.py").write_text(
        "from catalyst.registry import REGISTRY\n"
        "from src import Net, torch\n"
        "REGISTRY.add(torch.nn.CrossEntropyLoss, name='Mine')"
    )
    script = "import bridge, sys; sys.path.append('site'); bridge.fit('c.yml', catalyst='22')"
    Path("go.py").write_text(script)
    done = python.run(["python", "go.py"], folder)
    assert done.returncode == 0, done.stderr


COUNTS_EPOCHS = """
from catalyst import dl
class Count(dl.Callback):
    def __init__(self):
        super().__init__(0)
    def on_epoch_end(self, runner):
        print("an epoch ended")
"""
COUNTER = {
    "20": ("      stop:", "      count: {callback: Count}\n      stop:"),
    "21": ("      stop:", "      count: {_target_: src.Count}\n      stop:"),
    "22": ("    callbacks:", "    callbacks:\n      - {_target_: src.Count}"),
}


@pytest.mark.parametrize("release", COUNTER)
@pytest.mark.parametrize(("epochs", "ran"), [("1.5", 2), (".inf", 4)])
def test_the_number_of_epochs_may_be_a_fraction_or_infinite(command, release, epochs, ran):
    """Only the first epoch is progress, so a patience of 3 stops after the fourth."""
    changes = (
        ("num_epochs: 1", f"num_epochs: {epochs}"),
        ("patience: 3", "patience: 3\n        min_delta: 9"),
    )
    source = COUNTS_EPOCHS + ("registry.Callback(Count)" if release == "20" else "")
    write(release, *changes, COUNTER[release], source=source)
    done = command("fit", "c.yml", "--catalyst", release)
    assert done.returncode == 0 and "c.yml:" not in done.stderr, done.stderr
    assert done.stdout.count("an epoch ended") == ran


TELLS_OF_ITS_CALLS = """
print("the project was imported")
make = Net.__init__
def __init__(self):
    print("a model was built")
    make(self)
Net.__init__ = __init__
"""


@pytest.mark.parametrize(("release", "models"), [("19", 3), ("20", 3), ("21", 1), ("22", 1)])
def test_the_project_is_imported_once_and_only_its_stages_build(command, release, models):
    write(release, source=TELLS_OF_ITS_CALLS)
    told = command("fit", "c.yml", "--catalyst", release).stdout
    assert (told.count("the project was imported"), told.count("a model was built")) == (1, models)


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
    states = random.getstate(), numpy.random.get_state(), torch.get_rng_state().tolist()
    return pickle.dumps(states)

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
