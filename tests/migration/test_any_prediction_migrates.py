"""What runs beyond Catalyst's own limits migrates to the same behaviour, or stays hosted."""

from pathlib import Path

import pytest
import torch

PARTS = """\
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(12, 4)
loader = DataLoader(TensorDataset(x, x[:, :3].argmax(1)), 4)
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
"""
TRAIN = """\
runner = dl.SupervisedRunner()
runner.train(model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, logdir="logs",
             loaders={{"train": loader, "valid": loader}}, num_epochs=2, {})
"""
CYCLE = "scheduler=torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.5, 6), "
PLATEAU = "scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer), "
PER_BATCH = "callbacks=[dl.SchedulerCallback(mode='batch'), {}]"
PREDICT = """\
tests = [DataLoader(x, 5), DataLoader(TensorDataset(x), 5), DataLoader(TensorDataset(x, x, x), 5)]
found = [runner.predict_loader(model=model, loader=test) for test in tests]
torch.save(([torch.tensor(rows) for rows in found], model(x).detach()), "predicted.pt")
"""


def write(release, arguments, more=""):
    Path("train.py").write_text(PARTS + TRAIN.format(arguments) + more)
    Path("requirements.txt").write_text(f"catalyst=={release}\n")


def test_a_cycle_of_19_and_loaders_without_targets(migrate, verify, python, folder):
    write("19.11.1", CYCLE + PER_BATCH.format(""), PREDICT)
    assert "free of bridge" in migrate(["train.py"], "--unchecked").stdout
    done = verify(["train.py"])
    assert done.returncode == 0, done.stdout + done.stderr
    done = python.run(["python", "train.py"], folder / "new")
    assert done.returncode == 0, done.stderr
    found, expected = torch.load("new/predicted.pt")
    torch.testing.assert_close(found, [expected] * 3)


@pytest.mark.parametrize(
    ("release", "arguments", "reason"),
    [
        ("19.11.1", CYCLE + PER_BATCH.format("dl.EarlyStoppingCallback(5)"), "batches use up"),
        ("20.12", PLATEAU + PER_BATCH.format(""), "steps per batch"),
        ("20.12", "callbacks=[dl.TracingCallback()]", "the batch does not name"),
        (
            "22.4",
            "callbacks=[dl.BatchMetricCallback(metrics.AUCMetric(), 'logits', 'targets')]",
            "`AUCMetric` in a `BatchMetricCallback`",
        ),
    ],
)
def test_what_has_no_plain_form_stays_hosted(migrate, folder, release, arguments, reason):
    write(release, arguments)
    if "metrics" in arguments:
        Path("train.py").write_text("from catalyst import metrics\n" + Path("train.py").read_text())
    said = migrate(["train.py"], "--unchecked").stdout
    reports = "".join(path.read_text() for path in Path("new").glob("*.md"))
    assert "free of bridge" not in said and reason in " ".join((said + reports).split())
