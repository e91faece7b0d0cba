"""A project with callbacks of its own runs without bridge, and the notes' advice verifies."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.migration import projects
from tests.migration.cases import EXAMPLES

WITHOUT_BRIDGE = """
import sys
sys.modules.update(bridge=None, catalyst=None)
"""
WARMUP = ["--config", "stages/1_warmup.yaml"]


@pytest.fixture
def words(folder):
    """No rule rewrites a callback with `on_exception`, so these stay behind the adapter."""
    shutil.copytree(EXAMPLES["two_stages"][0], folder, dirs_exist_ok=True)
    catching = "    def on_exception(self, runner):\n        print(runner.exception)\n\n"
    edit("src/callbacks.py", "    def on_batch_end", catching + "    def on_batch_end")
    return ["config.yml"]


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def test_every_command_runs_without_bridge(words, migrate, main):
    migrate(words)
    edit("new/main.py", "import re\n", WITHOUT_BRIDGE + "import re\n")
    best = ["--ckpt_path", "logs/warmup/checkpoints/best.ckpt"]
    for command in (
        ["fit", *WARMUP, "--trainer.precision", "bf16-mixed"],
        *([verb, *WARMUP, *best] for verb in ("validate", "test", "predict")),
        ["fit", *WARMUP, *best, "--trainer.max_epochs", "3"],
    ):
        done = main(*command)
        assert done.returncode == 0, done.stderr
        assert "valid/macro_f1" in done.stdout or command[0] in ("fit", "predict")
    last = torch.load("new/logs/warmup/checkpoints/last.ckpt")
    assert last["counts"]["all_samples"] == 3 * (320 + 100)


def test_two_ranks_share_the_rows(words, migrate, python, folder):
    migrate(words)
    ranks = ["main.py", "fit", *WARMUP, "--trainer.devices", "2", "--trainer.max_epochs", "1"]
    done = python.run([sys.executable, *ranks], folder / "new", warm_child=True)
    assert done.returncode == 0, done.stderr
    assert torch.load("new/logs/warmup/checkpoints/last.ckpt")["global_step"] == 320 / 32 / 2


def test_migrating_twice_gives_the_same_files(words, migrate):
    def files():
        return {file: file.read_bytes() for file in Path("new").rglob("*") if file.is_file()}

    migrate(words)
    first = files()
    shutil.rmtree("new")
    migrate(words)
    assert files() == first


LIGHTNING_SCORE = """
import lightning
from torchmetrics.classification import MulticlassF1Score


class Score(lightning.Callback):
    def on_validation_epoch_start(self, trainer, module):
        self.metric = MulticlassF1Score(3)

    def on_validation_batch_end(self, trainer, module, outputs, batch, *_):
        self.metric.update(module.run.output["logits"], batch[1])

    def on_validation_epoch_end(self, trainer, module):
        module.log("valid/macro_f1", self.metric.compute())
"""
MIXING = """if runner.is_train_loader:
            share = __import__("numpy").random.beta(0.4, 0.4)
            others = __import__("torch").randperm(len(batch["features"]))
            rows = batch["features"]
            batch["features"] = share * rows + (1 - share) * rows[others]"""
MIXED_LOSS = """loss = self.criterion(scores, labels)
        if runner.is_train_loader:
            loss = share * loss + (1 - share) * self.criterion(scores, labels[others])
        runner.batch_metrics["loss"] = loss"""


def test_callbacks_that_are_replaced_as_advised_train_the_same(words, migrate, verify):
    migrate(words)
    module = Path("new/lit/module.py")
    edit(module, 'self.callbacks["loss"].on_batch_start(runner)', MIXING)
    edit(module, 'self.callbacks["loss"].on_batch_end(runner)', MIXED_LOSS)
    module.write_text(re.sub(r"self\.callbacks\[.*", "pass", module.read_text()))
    Path("new/score.py").write_text(LIGHTNING_SCORE)
    for stage in Path("new/stages").iterdir():
        edit(stage, "  callbacks:\n    - ", "  callbacks:\n    - class_path: score.Score\n    - ")
    done = verify(words)
    assert done.returncode == 0 and "macro_f1" not in done.stdout, done.stdout + done.stderr


EARLY = """
    def on_loader_start(self, runner):
        self.seen = 0
        super().on_loader_start(runner)
"""
SWAPPED = "        super().on_loader_start(runner)\n        self.seen = 0\n"
PEEKING = """
    def on_epoch_end(self, runner):
        print(runner.callbacks)
"""


@pytest.mark.parametrize(
    ("method", "cause", "old", "new"),
    [
        (EARLY, "its first statement", EARLY.split(":\n")[1], SWAPPED),
        (PEEKING, "Do without it", "runner.callbacks", "runner.stage_key"),
    ],
)
def test_the_advice_for_a_hosted_project_frees_it(method, cause, old, new, migrate, verify):
    words = projects.write("21.12", lambda config: config["stages"].pop("second"))
    edit("src/__init__.py", "    def get_datasets", method + "\n    def get_datasets")
    assert "keeps its Catalyst runner" in migrate(words, out="hosted").stdout
    assert re.search(rf"src/__init__.py:\d+.*{cause}", Path("hosted/MIGRATION.md").read_text())
    edit("src/__init__.py", old, new)
    assert "free of bridge" in migrate(words).stdout
    done = verify(words)
    assert done.returncode == 0, done.stdout + done.stderr
