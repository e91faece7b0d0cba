"""A model's outputs reach NumPy, in mixed precision too, whatever their form."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tests.migration.test_advice import write_script

SCORES = """\
import numpy as np


class Largest(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.metric)

    def on_loader_start(self, runner):
        self.rows = []

    def on_batch_end(self, runner):
        self.rows.append(runner.output["logits"].detach().cpu().numpy())

    def on_loader_end(self, runner):
        runner.loader_metrics["largest"] = np.concatenate(self.rows).max()


def least(outputs, targets):
    return outputs.detach().numpy().min()


class WithFeatures(nn.Linear):
    def forward(self, features):
        return super().forward(features), features


{}
TRAIN, callbacks=[Largest()])
TRAIN, callbacks=[dl.MetricCallback("least", least)])
collecting = dl.InferCallback()
dl.SupervisedRunner().infer(WithFeatures(4, 3), {{"infer": loaders["valid"]}}, [collecting])
logits, features = collecting.predictions["logits"]
assert np.array_equal(features, x)
np.save("logits.npy", logits)
"""
LATE_METHOD = "Largest.on_epoch_start = lambda self, runner: runner.model.train()"


@pytest.mark.parametrize(
    ("more", "way"),
    [("", "torchmetrics.Metric"), (LATE_METHOD, "adapter: it is given `on_epoch_start`")],
    ids=["rewritten", "adapted"],
)
def test_own_code_reads_outputs_in_bf16(more, way, migrate, python, folder):
    write_script(SCORES.format(more), [])
    assert "free of bridge" in migrate(["train.py"], "--unchecked").stdout
    assert way in Path("new/MIGRATION.md").read_text()
    code = Path("new/train.py").read_text()
    assert code.count("devices=1,") == 3
    mixed = code.replace("devices=1,", 'devices=1, precision="bf16-mixed",')
    Path("new/train.py").write_text(mixed)

    done = python.run([sys.executable, "train.py"], folder / "new")

    assert done.returncode == 0, done.stderr
    logits = np.load("new/logits.npy")
    assert logits.shape == (16, 3) and not (logits.view(np.uint32) & 0xFFFF).any()
