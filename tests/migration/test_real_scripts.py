"""What scripts do around their training: Kaggle's habits, a README's, and a notebook's."""

import json
import sys
from pathlib import Path

import pytest
import torch

from bridge.migration.templates.devices import precision_of

OPENING = """\
import torch
from catalyst import dl, utils
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(16, 4)
rows = TensorDataset(x, x[:, :3].argmax(1))
loaders = {"train": DataLoader(rows, 8, shuffle=True), "valid": DataLoader(rows, 8)}
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
parts = {"criterion": nn.CrossEntropyLoss(), "optimizer": optimizer, "loaders": loaders}
"""

KAGGLE = """\
import matplotlib.pyplot as plt


class Solution:
    def __init__(self):
        self.runner = dl.SupervisedRunner()

    def train(self, loaders):
        epochs = int(open("../input/epochs.txt").read())
        self.runner.train(nn.DataParallel(model), logdir="logs", num_epochs=epochs, **parts)


Solution().train(loaders=loaders)
best = utils.load_checkpoint("logs/checkpoints/best.pth")
model.load_state_dict(best["model_state_dict"])
torch.save(torch.tensor(best["epoch_metrics"]["train"]["loss"]), "loss.pt")
dl.utils.plot_metrics("logs", metrics=["loss"])
assert [len(line.get_ydata()) for line in plt.gca().lines] == [2, 2]
"""

README = """\
import copy
import sys


class Teacher(dl.Callback):
    def __init__(self, model):
        super().__init__(dl.CallbackOrder.metric)
        self.teacher = copy.deepcopy(model)

    def on_batch_end(self, runner):
        runner.batch_metrics["loss"] *= self.teacher.weight.abs().sum().item()


class Mirrored:
    def predict_loader(self, loader):
        return [model(-features) for features, _ in loader]


callbacks = [dl.CriterionCallback(), Teacher(model)]
if "pretrained" in sys.argv:
    model.load_state_dict(nn.Linear(4, 3).state_dict())
runner = dl.SupervisedRunner()
runner.train(model, logdir="logs", callbacks=callbacks, num_epochs=2, **parts)
torch.save(runner.trace(loader=loaders["valid"], logdir="logs")(x), "traced.pt")
assert model.weight.requires_grad and torch.jit.load("logs/trace/traced-forward.pth")
torch.save(Mirrored().predict_loader(loaders["valid"]), "mirrored.pt")
torch.save(list(runner.predict_loader(loader=loaders["valid"])), "plain.pt")
best = torch.load("logs/checkpoints/best.pth")
torch.save(torch.tensor(best["epoch_metrics"]["train_loss"]), "loss.pt")
"""


@pytest.fixture
def bridge(python, folder, monkeypatch):
    """Runs a command in the folder `old`, which has a folder `input` beside it."""
    for name in ("old", "input"):
        Path(name).mkdir()
    Path("input/epochs.txt").write_text("2")
    monkeypatch.chdir("old")
    return lambda *words: python.run([sys.executable, "-m", "bridge", *words], folder / "old")


def assert_free_and_the_same(bridge, words, *arguments):
    done = bridge("migrate", *words, "--out", "new", "--unchecked")
    assert "free of bridge" in done.stdout, done.stdout + done.stderr
    done = bridge("verify", *words, "--against", "new", "--traces", "traces", "--", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "note: not compared" not in done.stdout and "failed" not in done.stdout, done.stdout


def test_a_kaggle_solution_keeps_its_input_its_files_and_its_plots(bridge, python):
    Path("train.py").write_text(OPENING + KAGGLE)
    assert_free_and_the_same(bridge, ["train.py", "--catalyst", "19.11.6"])

    best = Path("new/logs/checkpoints/best.pth")
    best.parent.mkdir(parents=True)
    best.write_text("a week of training")
    done = python.run([sys.executable, "train.py"], Path("new").resolve())
    assert done.returncode == 0, done.stderr
    assert list(torch.load(best)["model_state_dict"]) == ["weight", "bias"]
    assert [file.read_text() for file in best.parent.glob("*.pth.*")] == ["a week of training"]


def test_own_objects_are_made_and_called_as_before_with_other_arguments_too(bridge):
    Path("train.py").write_text(OPENING + README)
    assert_free_and_the_same(bridge, ["train.py", "--catalyst", "20.12"], "pretrained")


def write_notebook(*codes):
    cells = [{"cell_type": "code", "metadata": {}, "source": code} for code in codes]
    document = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    Path("train.ipynb").write_text(json.dumps(document))


def test_a_notebook_that_would_write_into_the_old_project_is_refused(bridge):
    write_notebook(OPENING, 'torch.save(model, "../old/final.pth")')
    done = bridge("migrate", "train.ipynb", "--catalyst", "20.12", "--out", "../new")
    assert done.returncode == 2 and "would write into the old one" in done.stderr


def test_a_notebook_may_keep_a_commands_output_and_postpone_annotations(bridge):
    codes = [
        "from __future__ import annotations\ngpus = !nvidia-smi\nprint(len(gpus))",
        OPENING + "def later(rows: Undefined): pass",
        "dl.SupervisedRunner().train(model, **parts)",
    ]
    write_notebook(*codes)
    assert_free_and_the_same(bridge, ["train.ipynb", "--catalyst", "20.12"])
    assert "gpus = !nvidia-smi" in Path("new/train.ipynb").read_text()


FAILING = """\
import sys, time

model = nn.Linear(5, 3)
model.register_forward_pre_hook(lambda *_: time.sleep(0.5 * ("lit" not in sys.modules)))
loaders["train"] = DataLoader(rows, 2)
dl.SupervisedRunner().train(model=model, **parts)
"""


def test_a_script_that_fails_in_its_training_is_not_called_free(bridge):
    """The Lightning version gets to the error first."""
    Path("train.py").write_text(OPENING + FAILING)
    done = bridge("migrate", "train.py", "--catalyst", "20.12", "--out", "new")
    assert done.returncode and "cannot be multiplied" in done.stderr and not Path("new").exists()


def test_a_token_from_a_file_is_not_written_into_the_code(bridge):
    Path("../input/token").write_text("hunter2-hunter2")
    code = 'tracker = {"token": open("../input/token").read()}\n'
    code += "dl.SupervisedRunner().train(model, monitoring_params=tracker, **parts)"
    Path("train.py").write_text(OPENING + code)
    done = bridge("migrate", "train.py", "--catalyst", "20.12", "--out", "new")
    assert "free of bridge" in done.stdout, done.stdout + done.stderr
    written = filter(Path.is_file, Path("new").rglob("*"))
    assert not any(b"hunter2" in file.read_bytes() for file in written)


def test_an_argument_that_would_lead_elsewhere_is_refused(bridge):
    Path("train.py").write_text(OPENING)
    done = bridge("migrate", "train.py", "--out", "new", "--", "--data", "../input")
    assert done.returncode == 2 and "choose an --out beside this folder" in done.stderr


@pytest.mark.parametrize(
    ("fp16", "precision"),
    [
        ({"amp": True}, "16-mixed"),
        ({"opt_level": "O1"}, "16-mixed"),
        ({"amp": False}, "32-true"),
        ({"apex": False, "opt_level": "O1"}, "32-true"),
        ({"opt_level": "O1", "enabled": False}, "32-true"),
    ],
)
def test_a_dict_that_turns_half_precision_off_is_heeded(fp16, precision):
    assert precision_of(fp16) == precision
