"""Each setting of a migrated project is changed in turn, and `verify` must notice."""

import copy
import re
from pathlib import Path

import pytest
import yaml

from tests.migration import projects

EPOCHS = 10


def staged(config):
    """A plateau, a stop and a ranking on two metrics, whose settings no short run meets."""
    stages = config["stages"]
    del stages["second"], stages["third"]
    stages["data_params"]["rows"] = 80
    stages["first"]["state_params"] = {
        "num_epochs": EPOCHS,
        "main_metric": "accuracy01",
        "minimize_metric": False,
    }
    plateau = {"patience": 2, "threshold": 0.01, "cooldown": 1, "min_lr": 0.06, "mode": "min"}
    stages["first"]["scheduler_params"] |= plateau
    stages["first"]["callbacks_params"]["schedule"]["reduced_metric"] = "loss"
    stages["first"]["callbacks_params"]["stop"] |= {"patience": 5, "min_delta": 0.001}
    stages["callbacks_params"]["optimizer"]["grad_clip_params"]["max_norm"] = 500.0
    stages["optimizer_params"]["weight_decay"] = 1e-5


def by_calls(config):
    """A milestone in a batch that no run of `verify` reaches."""
    train = config["run"][0]
    scheduler = {"_target_": "torch.optim.lr_scheduler.MultiStepLR", "milestones": [40]}
    train["scheduler"] = {**scheduler, "gamma": 0.5, "optimizer": {"_var_": "optimizer"}}
    train["callbacks"]["schedule"]["mode"] = "batch"
    train["loaders"]["train"]["dataset"]["rows"] = 80
    train["loaders"]["valid"]["dataset"]["rows"] = 43
    train |= {"valid_loader": "valid", "valid_metric": "accuracy01", "minimize_valid_metric": False}


OWN_LOOP = """
from catalyst.dl import SupervisedRunner

from src import Experiment


class Runner(SupervisedRunner):
    def _run_batch(self):
        super()._run_batch()
"""


def hosted(config):
    staged(config)
    config["args"]["expdir"] = "own_loop"
    Path("own_loop").mkdir()
    Path("own_loop/__init__.py").write_text(OWN_LOOP)


def two_stages(config):
    """The second starts from the best epoch of the first."""
    config["stages"]["second"]["callbacks"]["optimizer"]["accumulation_steps"] = 1


OTHER_TEXTS = {
    "min": "max",
    "max": "min",
    "norm": "value",
    "epoch": "step",
    "step": "epoch",
    "valid/loss": "valid/accuracy01",
    "valid/accuracy01": "valid/accuracy02",
    "loss": "accuracy01",
    "accuracy01": "accuracy02",
    "logs/first/checkpoints/best.ckpt": "logs/first/checkpoints/last.ckpt",
}
# Where things are written, what builds them, and what a run on finite numbers does not read.
NO_MUTANT = """
class_path save_dir name dirpath filename stage enable_version_counter check_finite devices
num_sanity_val_steps
"""
EXCEPTIONS = {
    # The same rows in as many batches, whose mean is weighted: this mutant trains the same.
    ("20.12", "data/init_args/loaders/valid/batch_size"): (0, False),
    # Lightning refuses to step a plateau scheduler before there is a score.
    ("20.12", "model/init_args/scheduler_interval"): (1, False),
}


def leaves(node, path=()):
    if not isinstance(node, dict | list):
        yield path, node
        return
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(item, (*path, key))


def other_value(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return OTHER_TEXTS[value]
    return value + 1 if isinstance(value, int) else value * 1.25


def mutants(config, chosen):
    for path, value in leaves(config):
        setting = "/".join(map(str, path))
        if path[-1] not in NO_MUTANT.split() and re.search(chosen, setting):
            mutant = level = copy.deepcopy(config)
            for key in path[:-1]:
                level = level[key]
            level[path[-1]] = other_value(value)
            yield setting, mutant


@pytest.mark.parametrize(
    ("release", "change", "file", "chosen", "count"),
    [
        ("20.12", staged, "config.yaml", "", 31),
        (
            "20.12",
            hosted,
            "config.yaml",
            "stop/.*(patience|min_delta)|threshold|minimize_metric",
            4,
        ),
        ("22.04", by_calls, "config.yaml", "scheduler|valid/init_args/rows", 4),
        ("21.12", two_stages, "stages/2_second.yaml", "weights_from", 1),
    ],
    ids=["plain", "hosted", "by batch", "hand-over"],
)
def test_every_mutant_fails(release, change, file, chosen, count, command):
    words = projects.write(release, change)
    assert command("migrate", *words, "--out", "new").returncode == 0
    words += ["--against", "new", "--traces", "traces"]
    done = command("verify", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    file, verdicts = Path("new", file), {}

    for setting, config in mutants(yaml.safe_load(file.read_text()), chosen):
        file.write_text(yaml.safe_dump(config, sort_keys=False))
        done = command("verify", *words)
        verdicts[setting] = done.returncode, "First difference" in done.stdout

    assert verdicts == {it: EXCEPTIONS.get((release, it), (1, True)) for it in verdicts}
    assert len(verdicts) == count
