"""`verify` against a project that keeps its runner. Its config does not seed."""

from pathlib import Path

import pytest

from tests.verification.migrations import assert_same, compared, first_difference

PARTS = """
import torch
from torch.utils.data import DataLoader, TensorDataset

def loaders():
    features = torch.randn(48, 4)
    rows = TensorDataset(features, features[:, :3].argmax(dim=1))
    return {name: DataLoader(rows, 8) for name in ("valid_before", "train", "train_more", "valid")}
"""

CONFIG = """
runner:
  _target_: catalyst.runners.SupervisedRunner
  model: {_var_: model, _target_: torch.nn.Linear, in_features: 4, out_features: 3}
run:
  - _call_: train
    criterion: {_target_: torch.nn.CrossEntropyLoss}
    optimizer: {_target_: torch.optim.SGD, params: {_var_: model.parameters}, lr: 0.5}
    loaders: {_target_: parts.loaders, _mode_: call}
    num_epochs: 5
"""

MAIN = """
import torch
import yaml
from lightning import Trainer

import bridge
from bridge.compat.v22 import dl
from parts import loaders

settings = yaml.safe_load(open("config.yaml"))
model = torch.nn.Linear(4, 3)
module = bridge.wrap(
    dl.SupervisedRunner(),
    model=model,
    criterion=torch.nn.CrossEntropyLoss(),
    optimizer=torch.optim.SGD(model.parameters(), lr=settings["lr"]),
    loaders=loaders(),
)
Trainer(max_epochs=settings["epochs"]).fit(module)
"""


@pytest.fixture
def verify_with(verify):
    def run(settings, config=CONFIG, main=MAIN):
        Path("../new").mkdir()
        files = {"parts.py": PARTS, "config.yml": config, "../new/parts.py": PARTS}
        for name, text in (
            files | {"../new/main.py": main, "../new/config.yaml": settings}
        ).items():
            Path(name).write_text(text)
        return verify(["config.yml"], "../new", release="22.04")

    return run


def test_each_loader_gets_its_few_batches(verify_with):
    done = verify_with("{lr: 0.5, epochs: 5}")

    assert_same(done)
    assert compared(done)["1", "loss"] == 3 * 2 * 4


def test_a_changed_rate_is_caught(verify_with):
    where = "stage 1, step 1 (epoch 1, batch 1): learning rate of `weight`"

    assert first_difference(verify_with("{lr: 0.4, epochs: 5}")) == (where, "0.5", "0.4")


def test_changed_epochs_are_caught(verify_with):
    done = verify_with("{lr: 0.5, epochs: 4}")

    assert first_difference(done) == ("stage 1, as planned: epochs", "5", "4")


def test_comparing_nothing_is_no_pass(verify_with):
    done = verify_with("{}", config=CONFIG.partition("run:")[0] + "run: []", main="")

    assert done.returncode == 1
    assert "nothing was compared" in done.stderr
