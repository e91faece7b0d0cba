"""The rarer pieces of advice, each followed in a script of its own."""

import os
from pathlib import Path

import pytest

from tests.migration.test_advice import follow, verifies, write_script  # noqa: F401

pytestmark = pytest.mark.skipif(not os.getenv("ALL_CASES"), reason="slow; runs with ALL_CASES=1")

TRAIN = (
    "runner = dl.SupervisedRunner()\n"
    "runner.train(model=model, criterion=loss, optimizer=optimizer, loaders=loaders, "
    'logdir="logs", num_epochs=2, {})\n'
)
SCHEDULERS = "torch.optim.lr_scheduler"
PER_BATCH = 'dl.SchedulerCallback(mode="batch")'
BUILDER = "lambda model: torch.optim.SGD(model.parameters(), lr=0.1)"
CLIPS = "from torch.nn import utils\nclip = vars(utils)['clip_grad_norm_']\n"
CLIPPING = "dl.OptimizerCallback('loss', grad_clip_fn=clip, grad_clip_params={'max_norm': 0.1})"
TOKEN = 'os.environ["TRACKER_TOKEN"]'
ACCURACY = "dl.AccuracyCallback('logits', 'targets')"
PRUNING = "dl.OptunaPruningCallback(trial, 'valid', 'accuracy01', False)"
NET = """\
class Net(nn.Linear):
    def forward(self, rows): return super().forward(rows)


model = Net(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
"""
LATE = """\
class Late(dl.SupervisedRunner):
    def on_loader_start(self, runner):
        self.seen = 0
        super().on_loader_start(runner)


"""
IN_ORDER = "self.seen = 0", "super().on_loader_start(runner)"
HEADS = """\
class Heads(dl.Runner):
    def _handle_batch(self, batch):
        (network,) = self.model.values()
        self.batch_metrics["loss"] = loss(network(batch[0]), batch[1])


Heads().train(model={"net.1": model}, optimizer=optimizer, loaders=loaders,
              callbacks=[dl.OptimizerCallback("loss")])
"""

# By the advice: the release, the script, and the text that it asks to change with the new one.
CASES = {
    "Build it before the call": (
        "21.12",
        f"optimizer = {BUILDER}\n" + TRAIN.format(""),
        (BUILDER, f"({BUILDER})(model)"),
    ),
    "Keep credentials out": (
        "20.12",
        TRAIN.format(f"callbacks=[dl.AccuracyCallback(num_classes=3, prefix={TOKEN})]"),
        (TOKEN, '"accuracy"'),
    ),
    "Write the value out": (
        "21.12",
        CLIPS + TRAIN.format(f"callbacks=[{CLIPPING}]"),
        ("grad_clip_fn=clip", "grad_clip_fn=torch.nn.utils.clip_grad_norm_"),
    ),
    "Have the dataset give a tuple or a dict": (
        "20.12",
        TRAIN.format("") + 'runner.infer(model, {"infer": DataLoader(x, 8)})\n',
        ("DataLoader(x, 8)", "DataLoader(TensorDataset(x), 8)"),
    ),
    "Give the callback a metric of its own kind": (
        "22.4",
        "from catalyst.metrics import AccuracyMetric, AUCMetric\n"
        + TRAIN.format("callbacks=[dl.BatchMetricCallback(AUCMetric(), 'logits', 'targets')]"),
        ("AUCMetric()", "AccuracyMetric()"),
    ),
    "Write the value out in the call": (
        "22.4",
        "from catalyst.metrics import AccuracyMetric\nkept = AccuracyMetric()\n"
        + TRAIN.format("callbacks=[dl.BatchMetricCallback(kept, 'logits', 'targets')]"),
        ("Callback(kept", "Callback(AccuracyMetric()"),
    ),
    "Take it out of the old project": (
        "22.4",
        "import optuna\ntrial = optuna.create_study().ask()\n"
        + TRAIN.format("")
        + f"runner.evaluate_loader(loaders['valid'], [{ACCURACY}, {PRUNING}])\n",
        (f", {PRUNING}", ""),
    ),
    "Size it for the batches of all loaders": (
        "19.11.1",
        f"cycle = {SCHEDULERS}.OneCycleLR(optimizer, 0.5, 4)\n"
        + TRAIN.format(f"scheduler=cycle, callbacks=[{PER_BATCH}, dl.EarlyStoppingCallback(5)]"),
        ("0.5, 4)", "0.5, 8)"),
    ),
    "Step it per epoch": (
        "20.12",
        f"plateau = {SCHEDULERS}.ReduceLROnPlateau(optimizer)\n"
        + TRAIN.format(f"scheduler=plateau, callbacks=[{PER_BATCH}]"),
        ('mode="batch"', 'mode="epoch"'),
    ),
    "Name the parameters as the batch's keys": (
        "20.12",
        NET + TRAIN.format("callbacks=[dl.TracingCallback()]"),
        ("rows): return super().forward(rows)", "features): return super().forward(features)"),
    ),
    "its first statement": (
        "21.12",
        LATE + TRAIN.format("").replace("dl.SupervisedRunner", "Late"),
        ("\n        ".join(IN_ORDER), "\n        ".join(reversed(IN_ORDER))),
    ),
    "a key without a dot": ("20.12", HEADS, ("net.1", "net")),
    "`fast_dev_run=3`": ("20.12", TRAIN.format("check=True"), ("check=True", "")),
    "`overfit_batches=1`": ("22.4", TRAIN.format("overfit=True"), ("overfit=True", "")),
    "`LearningRateFinder`": (
        "20.12",
        TRAIN.format("callbacks=[dl.LRFinder(1.0, num_steps=100)]"),
        ("dl.LRFinder(1.0, num_steps=100)", ""),
    ),
    "Prune at the stage's end alone": (
        "20.12",
        TRAIN.format("callbacks=[dl.PruningCallback('l1_unstructured', prune_on_epoch_end=True)]"),
        (", prune_on_epoch_end=True", ""),
    ),
}


@pytest.mark.parametrize("advice", CASES)
def test_it_leads_to_a_script_that_verifies(advice, follow, verifies, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TRACKER_TOKEN", "hunter2-hunter2")
    release, code, change = CASES[advice]
    changes = write_script(code, [(advice, *change)])
    Path("requirements.txt").write_text(f"catalyst=={release}\n")
    verifies("train.py", follow(["train.py", "--unchecked"], changes))
