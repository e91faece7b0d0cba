"""The user's own classes become plain Lightning where that trains the same, and else stay."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.migration import own_classes, projects
from tests.migration.cases import EXAMPLES
from tests.migration.script_cases import FOLDS

METRIC, WATCHER = "A `torchmetrics.Metric`", "A `lightning.Callback`"
HELPER, MODULE = "A plain class that `step` calls", "The LightningModule"


def ways():
    notes = Path("new/MIGRATION.md").read_text().partition("## Your own classes")[2]
    return dict(re.findall(r"^\| `(\w+)` \| .* \| (.*)\. \|$", notes.partition("##")[0], re.M))


def has_adapter():
    return Path("new/lit/adapter.py").exists() or Path("new/lit/events.py").exists()


@pytest.fixture
def migrated(migrate, verify):
    def run(words, *unchecked):
        assert "free of bridge" in migrate(words, *unchecked).stdout
        done = verify(words)
        assert done.returncode == 0, done.stdout + done.stderr
        return ways()

    return run


@pytest.fixture
def script(folder, migrated):
    def run(release, code):
        Path("train.py").write_text(own_classes.DATA + code)
        return migrated(["train.py", "--catalyst", release], "--unchecked")

    return run


def test_a_config_with_a_metric_mixup_and_an_experiment(folder, migrated, python, main):
    shutil.copytree(EXAMPLES["two_stages"][0], folder, dirs_exist_ok=True)
    found = migrated(["config.yml"])
    assert (found["MacroF1"], found["Mixup"]) == (METRIC, HELPER) and not has_adapter()
    assert "def update(self, logits, targets):" in Path("new/src/callbacks.py").read_text()

    # Two ranks score the rows of both, where the mean of their own scores would differ.
    scoring = "print('F1', float(score), len(self.targets))\n        return {"
    file = Path("new/src/callbacks.py")
    file.write_text(file.read_text().replace("return {", scoring))
    stage = ["--config", "stages/1_warmup.yaml", "--ckpt_path", "logs/warmup/checkpoints/last.ckpt"]
    ranks = ["main.py", "fit", *stage[:2], "--trainer.devices", "2", "--trainer.max_epochs", "1"]
    done = python.run([sys.executable, *ranks], folder / "new", warm_child=True)
    assert done.returncode == 0, done.stderr
    [alone] = re.findall(r"F1 (\S+) 100", main("validate", *stage).stdout)
    assert set(re.findall(r"F1 (\S+) 100", done.stdout)) == {alone}


def test_a_runner_with_meters_in_folds(folder, migrate):
    """The tests of scripts verify it."""
    shutil.copytree(FOLDS, folder, dirs_exist_ok=True)
    migrate(["train.py", "--unchecked"])
    assert ways() == {"FoldRunner": MODULE} and not has_adapter()
    code = Path("new/train.py").read_text()
    assert "# Reconstruction keeps" in code and "gradient_clip_val=0.5" in code
    assert "backward" not in code and "self.meters" not in code


def test_the_callbacks_of_19(script):
    found = script("19.11.6", own_classes.KAGGLE_19)
    assert found == {"Mixup": HELPER, "Hits": METRIC, "Margin": HELPER, "History": WATCHER}
    assert not has_adapter()


def test_the_usual_step_in_a_notebook_is_left_to_lightning(folder, migrated):
    sources = ["%matplotlib inline\n" + own_classes.DATA, *own_classes.README_20.split("\n\n\n")]
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [cell | {"source": source} for source in sources]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    Path("train.ipynb").write_text(json.dumps(notebook))
    assert migrated(["train.ipynb", "--catalyst", "20.12"], "--unchecked") == {
        "CustomRunner": MODULE
    }
    assert "backward" not in Path("new/train.ipynb").read_text() and not has_adapter()


def test_any_other_step_is_made_by_hand(script):
    assert script("21.12", own_classes.BY_HAND_21) == {"Accumulating": MODULE}
    assert "self.manual_backward(" in Path("new/train.py").read_text() and not has_adapter()


def test_near_misses_stay_behind_the_adapter_beside_what_fits(script):
    found = script("22.4", own_classes.NEAR_MISSES_22)
    assert (found.pop("Counts"), found.pop("Noise")) == (METRIC, HELPER)
    assert {name: way.partition("adapter: ")[2] for name, way in found.items()} == {
        "Smoothed": "`on_batch_end` does more with a state than add to it",
        "Best": "it changes `self.best`",
        "Peaks": "it changes `self.history`",
        "Masks": "it may change a tensor in place, which the backward pass needs",
        "Slows": "it uses the global `optimizer`",
        "Anneals": "it changes `shared`",
        "Shrinks": "it uses the model or a loss after the optimizer's step",
    }


def test_a_rewritten_runner_saves_each_model_of_a_dict(script, migrate):
    assert script("20.12", own_classes.TWO_MODELS_20) == {"Pair": MODULE}

    code = Path("train.py").read_text()
    Path("train.py").write_text(code.replace('self.model["b"]', 'self.model.get("b")'))
    migrate(["train.py", "--catalyst", "20.12"], "--unchecked", out="again")
    assert "its `model` to be a plain dict" in Path("again/MIGRATION.md").read_text()


def test_arguments_by_position_have_their_early_names(script):
    assert script("19.07.4", own_classes.BY_POSITION_19) == {}
    assert "max_epochs=epochs" in Path("new/train.py").read_text()


def test_a_runner_that_may_make_a_module_later_stays(folder, migrate):
    words = projects.write("21.12", lambda config: config["stages"].pop("second"))
    making = "self.noise = torch.nn.Dropout()\n        noisy = self.noise(x)"
    code = own_classes.CONFIG_RUNNER_21.replace("noisy = x + torch.rand_like(x)", making)
    Path("src/__init__.py").write_text(code)
    assert "free of bridge" in migrate(words).stdout
    assert "behind the adapter: it" in ways()["Runner"] and "`noise`" in ways()["Runner"]


def test_the_runner_of_a_config(folder, migrated, main):
    def change(config):
        config["stages"].pop("second")
        config["stages"]["first"]["callbacks"]["prints"] = {"_target_": "Prints"}

    words = projects.write("21.12", change)
    Path("src/__init__.py").write_text(own_classes.CONFIG_RUNNER_21)
    assert migrated(words) == {"Runner": MODULE, "Prints": WATCHER} and not has_adapter()
    done = main("predict", "--config", "config.yaml")
    assert done.returncode == 0, done.stderr


def test_a_forward_method_in_stages_that_differ(folder, migrated):
    def change(config):
        del config["stages"]["second"], config["stages"]["third"]["optimizer_params"]

    words = projects.write("20.12", change)
    with Path("src/__init__.py").open("a") as file:
        file.write(own_classes.FORWARD_20)
    assert migrated(words) == {"Runner": MODULE} and not has_adapter()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("x, y = batch", "x, y = batch\n        self.loader_metrics = {}", "it sets"),
        ("torch.save(", "print(runner.valid_metrics)\ntorch.save(", "the script does more with it"),
    ],
)
def test_a_runner_that_nearly_fits_stays(old, new, reason, folder, migrate):
    code = own_classes.README_20.replace(old, new)
    Path("train.py").write_text(own_classes.DATA + code)
    assert "free of bridge" in migrate(["train.py", "--catalyst", "20.12"], "--unchecked").stdout
    assert f"behind the adapter: {reason}" in ways()["CustomRunner"]
