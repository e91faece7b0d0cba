"""Scripts and notebooks, through the commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.migration.script_cases import FOLDS

PARTS = """\
import argparse

import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--patience", type=int, default=2)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--metric", default="loss")
parser.add_argument("--plateau", action="store_true")
parser.add_argument("--mixup", action="store_true")
parser.add_argument("--api-key")
args = parser.parse_args()

torch.manual_seed(0)
x = torch.randn(48, 4)
rows = TensorDataset(x, x[:, :3].argmax(1))
loaders = {"train": DataLoader(rows, 8, shuffle=True), "valid": DataLoader(rows, 8)}


def network():
    return nn.Sequential(nn.Linear(4, 6), nn.Dropout(0.2), nn.Linear(6, 3))


"""

WITH_ARGUMENTS = """\
model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
if args.plateau:
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
else:
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
callbacks = [
    dl.AccuracyCallback("logits", "targets"),
    dl.OptimizerCallback("loss", accumulation_steps=args.accumulate),
    dl.EarlyStoppingCallback(args.patience, "valid", "loss", minimize=True),
]
if args.mixup:
    callbacks.append(dl.MixupCallback(["features"]))
runner = dl.SupervisedRunner()
# The one training.
runner.train(
    model=model,
    criterion=nn.CrossEntropyLoss(),  # on logits
    optimizer=optimizer,
    scheduler=scheduler,
    loaders=loaders,
    callbacks=callbacks,
    num_epochs=args.epochs,
    logdir='lo"gs {x}',
    valid_loader="valid",
    valid_metric=args.metric,
    minimize_valid_metric=True,
    load_best_on_end=True,
)
print(runner.evaluate_loader(loaders["valid"], [dl.AccuracyCallback("logits", "targets")]))
torch.save([one["logits"] for one in runner.predict_loader(loader=loaders["valid"])], "logits.pt")
"""

KAGGLE = """\
import numpy as np
from catalyst.contrib.optimizers import Lookahead
from catalyst.dl.callbacks import CheckpointCallback, EarlyStoppingCallback, InferCallback

runner = dl.SupervisedRunner()
for fold in range(2):
    model, logdir = network(), f"logs/{fold}"
    optimizer = Lookahead(torch.optim.Adam(model.parameters(), lr=0.05, weight_decay=0.01))
    stop = [EarlyStoppingCallback(patience=args.patience, min_delta=0.001)]
    runner.train(model, nn.CrossEntropyLoss(), optimizer, loaders, logdir, stop, num_epochs=2)
    best = f"{logdir}/checkpoints/best.pth"
    inferring = [CheckpointCallback(resume=best), InferCallback()]
    runner.infer(model, {"infer": loaders["valid"]}, inferring)
    np.save(f"fold{fold}.npy", runner.callbacks[0].predictions["logits"])
    model.load_state_dict(torch.load(best)["model_state_dict"])
    np.save(f"again{fold}.npy", runner.predict_loader(model, loaders["valid"]))
"""

TRAIN = """\
model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
runner = dl.SupervisedRunner()
runner.train(model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, loaders=loaders,
             num_epochs=2, logdir="logs")
"""

WITHOUT_BRIDGE = """\
import runpy, sys
for name in [name for name in sys.modules if name.partition(".")[0] == "bridge"]:
    del sys.modules[name]
sys.modules["bridge"] = sys.modules["catalyst"] = None
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def write(code, release="22.4"):
    Path("train.py").write_text(code)
    Path("requirements.txt").write_text(f"catalyst=={release}\n")


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def script(command):
    """Runs `migrate` or `verify` on `train.py`, and returns what it printed."""

    def run(verb, *words, name="train.py", out="new"):
        own = ["--out", out] if verb == "migrate" else ["--against", out, "--traces", "traces"]
        done = command(verb, name, *own, *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def alone(python, folder):
    """Runs the new script where neither bridge nor Catalyst can be imported."""

    def run(*words):
        Path("new/alone.py").write_text(WITHOUT_BRIDGE)
        return python.run([sys.executable, "alone.py", "train.py", *words], folder / "new")

    return run


def test_folds_of_an_own_runner_train_the_same_with_other_arguments(script):
    shutil.copytree(FOLDS, ".", dirs_exist_ok=True)
    assert "free of bridge" in script("migrate", "--unchecked", "--", "--epochs", "1")
    script("verify", "--", "--folds", "2", "--epochs", "5", "--lr", "0.1")
    assert "# Reconstruction keeps the code informative." in Path("new/train.py").read_text()


def test_values_stay_expressions_or_are_checked(script, alone):
    write(PARTS + WITH_ARGUMENTS)
    before = files_in(".")
    for out in ("new", "again"):
        said = script("migrate", "--unchecked", "--", "--api-key", "s3cr3t-key", out=out)
        assert "free of bridge" in said
    assert {path: files_in(".")[path] for path in before} == before
    assert files_in("new") == files_in("again")
    assert not any(b"s3cr3t" in content for content in files_in("new").values())
    assert (
        subprocess.run([sys.executable, "-m", "ruff", "check", "--no-cache", "new"]).returncode == 0
    )
    code = Path("new/train.py").read_text()
    assert "# The one training." in code and "# on logits" in code and "runner" not in code

    script("verify", "--", "--epochs", "7", "--patience", "1", "--accumulate", "4")
    for words, named in (
        ("--plateau", "scheduler"),
        ("--mixup", "callbacks"),
        ("--metric=accuracy01", "args.metric"),
    ):
        done = alone(words)
        assert done.returncode and not Path("new/logits.pt").exists()
        assert (
            "migrated for other settings" in (last := done.stderr.splitlines()[-1])
            and named in last
        )

    Path("new/train.py").write_text(
        code.replace("devices=1,", 'devices=1, precision="bf16-mixed",')
    )
    done = alone()
    assert done.returncode == 0, done.stderr
    assert "accuracy01" in done.stdout
    table = Path('new/lo"gs {x}/csv_logger/valid.csv').read_text().splitlines()
    assert [row.split(",")[0] for row in table] == ["step", "1", "2", "3"]
    assert "0.weight" in torch.load('new/lo"gs {x}/checkpoints/model.best.pth')


def test_a_runner_of_19_counts_its_epochs_on_from_fold_to_fold(script):
    write(PARTS + KAGGLE, "19.11.1")
    assert "free of bridge" in script("migrate", "--unchecked")
    script("verify")


def test_a_notebook_comes_out_as_a_notebook(script):
    parts = PARTS.replace("parse_args()", "parse_args([])")
    codes = ["!pip install catalyst==20.12\n%matplotlib inline", parts, "%%time\n" + TRAIN]
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Notes"}]
    empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": 1}
    cells += [{**empty, "source": code} for code in codes]
    document = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    Path("train.ipynb").write_text(json.dumps(document))

    assert "free of bridge" in script("migrate", name="train.ipynb")
    script("verify", name="train.ipynb")
    new = [
        "".join(cell["source"]) for cell in json.loads(Path("new/train.ipynb").read_text())["cells"]
    ]
    assert new[:2] == ["# Notes", "!pip install -r requirements.txt\n%matplotlib inline"]
    assert new[3].startswith("%%time\n") and "trainer.fit(" in new[3]
    assert "catalyst" not in "".join(new)


SECOND = """\
    runner.train(model=model, loaders=loaders, optimizer=optimizer,
                 criterion=nn.CrossEntropyLoss(), callbacks=[dl.TimerCallback()])
"""


def test_a_training_that_other_arguments_reach_stops_the_new_script(script, alone):
    write(PARTS + TRAIN + "if args.mixup:\n" + SECOND)
    assert "free of bridge" in script("migrate", "--unchecked")
    line = (PARTS + TRAIN).count("\n") + 2
    assert f"| train.py:{line}-{line + 1} | `this train" in Path("new/MIGRATION.md").read_text()
    last = alone("--mixup").stderr.splitlines()[-1]
    assert f"the `train` of train.py:{line}" in last and "Migrate the old script again" in last

    assert "free of bridge" in script("migrate", "--unchecked", "--", "--mixup", out="advised")
    script("verify", "--", "--mixup", out="advised")


def test_a_training_that_a_score_may_reach_keeps_the_script_on_bridge(script, python, folder):
    write(PARTS + TRAIN + 'if runner.loader_metrics["loss"] < 0.01:\n' + SECOND)
    assert "keeps its Catalyst runner" in script("migrate")
    line = (PARTS + TRAIN).count("\n") + 2
    notes = Path("new/MIGRATION.md").read_text()
    assert f"| train.py:{line}-{line + 1} | Migrate with arguments that reach it" in notes
    assert python.run([sys.executable, "train.py"], folder / "new").returncode == 0


def test_a_script_whose_lightning_version_fails_is_not_called_free(script):
    write(PARTS + TRAIN + 'print(open("logs/csv_logger/hparams.json").read())\n')
    said = script("migrate")
    assert "keeps its Catalyst runner" in said and "hparams.json" in said
    line = (PARTS + TRAIN).count("\n") + 1
    assert f"| train.py:{line} |" in Path("new/MIGRATION.md").read_text()
    assert not Path("new/lit").exists()


def test_a_script_that_does_not_start_says_why_and_writes_nothing(command):
    write(PARTS + TRAIN)
    done = command("migrate", "train.py", "--out", "new", "--", "--epoks", "2")
    assert done.returncode == 2 and not Path("new").exists()
    assert "unrecognized arguments: --epoks" in done.stderr and "after `--`" in done.stderr
