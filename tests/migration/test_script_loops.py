"""Scripts that steer the loop, resume, or read their run's files."""

import json
import sys
from pathlib import Path

import pytest
import torch

from tests.migration.script_cases import HOSTED, SCRIPT_CASES
from tests.migration.sweep import verdict_of
from tests.migration.test_scripts import PARTS, script, write  # noqa: F401

RESUMED = """\
import glob
import json

import numpy as np

for resume in (None, "logs/checkpoints/last_full.pth"):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)
    if resume is None:
        dl.SupervisedRunner().train(
            model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, scheduler=scheduler,
            loaders=loaders, logdir="logs", num_epochs=3, callbacks=[{saver}], {ranking}
        )
        with open("logs/checkpoints/_metrics.json") as file:
            scores = json.load(file)
        np.save("scores.npy", [scores[name]{valid}["loss"] for name in ("best", "last")])
        names = sorted(glob.glob("logs/checkpoints/train.?.pth"))
        assert len(names) == 2
        np.save("kept.npy", [int(name.split(".")[1]) for name in names])
    else:
        dl.SupervisedRunner().train(
            model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, scheduler=scheduler,
            loaders=loaders, logdir="logs", num_epochs=4, resume=resume, {ranking}
        )
"""
BEFORE_21 = {"saver": "dl.CheckpointCallback(save_n_best=2)", "ranking": "", "valid": ""}
OF_21 = {
    "saver": 'dl.CheckpointCallback("logs/checkpoints", "valid", "loss", True, save_n_best=2)',
    "ranking": 'valid_loader="valid", valid_metric="loss", minimize_valid_metric=True',
    "valid": '["valid"]',
}

WORSE_AFTER_RESUMING = """\
class Stop(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)

    def on_batch_end(self, runner):
        if args.mixup and runner.loader_batch_step == runner.loader_batch_len:
            runner.need_early_stop = True


def train(rate, epochs, resume):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    saver = dl.CheckpointCallback("logs", "valid", "loss", True, mode="runner")
    dl.SupervisedRunner().train(
        model=model, criterion=nn.CrossEntropyLoss(reduction="mean" if resume is None else "sum"),
        optimizer=optimizer, loaders=loaders, callbacks=[saver, Stop()], num_epochs=epochs,
        scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7), resume=resume,
    )


train(0.3, 2, None)
train(0.1, 4, "logs/runner.last.pth")
"""

STEERED = """\
import json


class Seen(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)
        self.batches, self.dtypes = {}, set()

    def on_batch_end(self, runner):
        self.batches[runner.loader_key] = self.batches.get(runner.loader_key, 0) + 1
        logits = runner.batch["logits"]
        self.dtypes.add((str(logits.dtype), logits.equal(logits.bfloat16().float())))


class Budget(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)

    def on_batch_end(self, runner):
        if runner.is_train_loader and runner.callbacks["seen"].batches["train"] == 1:
            runner.need_early_stop = True

    def on_stage_end(self, runner):
        for callback in runner.callbacks.values():
            if isinstance(callback, Seen):
                facts = [callback.batches, sorted(callback.dtypes), runner.loggers["mine"].epochs]
        weights = [weight.tolist() for weight in runner.model.parameters()]
        with open(f"rank{max(runner.engine.rank, 0)}.json", "w") as file:
            json.dump([*facts, weights], file)


class Epochs(dl.ILogger):
    def __init__(self):
        self.epochs = []

    def log_metrics(self, metrics, scope=None, global_epoch_step=0, **place):
        if scope == "epoch":
            self.epochs.append(global_epoch_step)


model = network()
runner = dl.SupervisedRunner()
runner.train(
    model=model,
    criterion=nn.CrossEntropyLoss(),
    optimizer=torch.optim.SGD(model.parameters(), lr=0.3),
    loaders={"valid_first": DataLoader(rows, 12), **loaders},
    callbacks={"seen": Seen(), "budget": Budget()},
    loggers={"mine": Epochs()},
    num_epochs=2,
    logdir="logs",
    valid_loader="valid",
    valid_metric="loss",
)
assert type(list(runner.callbacks.values())[-3]) is Seen
"""


@pytest.mark.parametrize(
    ("release", "parts"), [("19.11.1", BEFORE_21), ("20.12", BEFORE_21), ("21.12", OF_21)]
)
def test_a_script_reads_its_ranking_and_resumes(release, parts, script):  # noqa: F811
    write(PARTS + RESUMED.format(**parts), release)
    assert "free of bridge" in script("migrate", "--unchecked")
    assert "saved files" in script("verify")


def test_a_resumed_run_must_beat_the_earlier_best(script, python, folder):  # noqa: F811
    write(PARTS + WORSE_AFTER_RESUMING)
    assert "free of bridge" in script("migrate", "--unchecked")
    script("verify")
    assert python.run([sys.executable, "train.py"], folder / "new").returncode == 0
    best, last = (torch.load(f"new/logs/runner.{name}.pth") for name in ("best", "last"))
    # The second training's loss is a sum of 8 rows, where the first's was their mean.
    assert best["epoch_step"] <= 2 and (last["epoch_step"], last["batch_step"]) == (4, 4 * 12)

    stopped = python.run([sys.executable, "train.py", "--mixup"], folder / "new")
    assert "`need_early_stop` is set as `valid` starts" in stopped.stderr


def test_a_steered_script_runs_on_two_ranks_in_bf16(script, python, folder):  # noqa: F811
    write(PARTS + STEERED, "21.12")
    assert "free of bridge" in script("migrate", "--unchecked")
    script("verify")

    code = Path("new/train.py").read_text()
    assert code.count("devices=1,") == 1
    arguments = 'devices=2, strategy="ddp", precision="bf16-mixed",'
    Path("new/train.py").write_text(code.replace("devices=1,", arguments))
    done = python.run([sys.executable, "train.py"], folder / "new")
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(Path(f"new/rank{rank}.json").read_text()) for rank in (0, 1))
    # A rank has 24 rows, and the first epoch's training ends after one batch.
    # The logits have only the digits of bfloat16, and reach the callback as float32.
    seen = [{"valid_first": 2 + 2, "train": 1 + 3, "valid": 3 + 3}, [["torch.float32", True]]]
    assert first[:3] == [*seen, [1, 2]] and second[:3] == [*seen, []]
    assert first[3] == second[3]


@pytest.mark.parametrize("name", ["22.4/loader_order", "22.4/multi_criterion"])
def test_a_parity_script_is_free_and_verifies(name, tmp_path, python):
    assert name in SCRIPT_CASES and name not in HOSTED
    assert verdict_of("parity scripts", name, tmp_path, python) == "free"
