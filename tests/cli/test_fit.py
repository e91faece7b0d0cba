import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import bridge
from tests.projects import CONFIG, write_project

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples(folder):
    shutil.copytree(ROOT / "configs", folder / "configs")


@pytest.mark.usefixtures("examples")
def test_digits_example_reaches_95_percent_and_says_where_things_are(command):
    done = command("fit", "configs/digits/config.yml")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("\n") == 1 and "Catalyst 19.11.1" in done.stderr
    assert re.search(r"warmup Epoch 1/6.*loss=", done.stdout)
    assert "4/4 * Epoch 10 (valid)" in done.stdout
    *_, checkpoint, logs = done.stdout.splitlines()
    assert "Best checkpoint: logs/digits/checkpoints/best.pth" in checkpoint
    assert logs.endswith("TensorBoard logs: logs/digits")
    assert torch.load("logs/digits/checkpoints/best.pth")["valid_metrics"]["accuracy01"] >= 95


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize(("name", "low", "high"), [("targets", 0.9, 1), ("ctc", 0, 0.5)])
def test_examples_of_22_learn(command, name, low, high):
    done = command("fit", f"configs/{name}/config.yml")
    assert done.returncode == 0, done.stderr
    storage = json.loads(Path(f"logs/{name}/checkpoints/model.storage.json").read_text())
    assert low < storage["storage"][0]["metric"] <= high


@pytest.mark.parametrize("words", [[], ["fit"], ["run"]])
def test_help_does_not_import_torch(words):
    argv = [sys.executable, "-X", "importtime", "-m", "bridge", *words, "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: bridge")
    assert "bridge.cli" in done.stderr and "torch" not in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("optimizer: SGD", "optimizer: SDG", "config.yml:13: nothing is registered as `SDG`"),
        ("model: Net", "model: Nett", "config.yml:2: .*\n  fix: did you mean `Net`"),
        ("lr: 0.5", "momentun: 0.5", "config.yml:14: SGD has no argument `momentun`\n.*`momentum`"),
        ("    lr", "\tlr", "config.yml:14: not valid YAML.*\n  fix: replace the tab"),
        ("expdir: src", "expdir: gone", "config.yml:4: the expdir `gone` is not in"),
        ("train: {}", "train: 3", "config.yml:22: `train` must be a mapping"),
        ("0.5", "!!python/name:os.getcwd", "config.yml:14: the tag .* is not read"),
        ("num_workers", "workers", "config.yml:9: get_datasets has no argument `workers`"),
    ],
)
def test_a_mistake_in_a_config_is_named_by_its_line(command, old, new, message):
    write_project()
    Path("config.yml").write_text(CONFIG.replace(old, new))
    done = command("fit", "config.yml")
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.yml"], "missing.yml: cannot be read"),
        (["--catalyst", "18.1"], "not a release"),
        (["--a/b=open('made','w'):int"], "nothing is evaluated"),
        (["--frobnicate"], "not a known flag"),
        (["--trainer.max_epoch", "1"], "did you mean `max_epochs`"),
        (["--trainer.num_sanity_val_steps", "1"], "num_sanity_val_steps is refused"),
        (["--resume", "gone.pth"], "gone.pth: there is no such checkpoint"),
    ],
)
def test_a_mistake_in_the_call_exits_2(command, words, message):
    done = command("fit", *write_project(), *words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not Path("made").exists()


def test_an_error_in_the_users_code_keeps_its_traceback(command):
    done = command("fit", *write_project("Net.forward = lambda self, rows: len(3)"))
    assert done.returncode == 1
    assert re.search(r'src/__init__.py", line \d+, in <lambda>', done.stderr)


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGINT", 130)])
def test_a_signal_ends_the_run_with_a_failure(command, name, status):
    source = f"""
import os, signal
def forward(self, rows):
    os.kill(os.getpid(), signal.{name})
    return torch.nn.Linear.forward(self, rows)
Net.forward = forward
"""
    assert command("fit", *write_project(source), "--verbose").returncode == status


TARGETS = """\
runner:
  _target_: catalyst.dl.SupervisedRunner
  model: {_var_: model, _target_: torch.nn.Identity}
run:
  - _call_: train
    loaders: {}
    optimizer:
      _var_: model
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dl.SupervisedRunner", "dl.SupervisedRuner", "c.yml:2: .*\n.*`SupervisedRunner`"),
        ("_call_: train", "_call_: trian", "c.yml:5: .*\n.*`train`"),
        ("loaders", "loader", "c.yml:6: `train` has no argument `loader`"),
        ("      _var_: model", "      _var_: modle", "c.yml:8: the variable `modle`"),
    ],
)
def test_a_mistake_in_a_target_config_is_named_by_its_line(folder, old, new, message):
    Path("c.yml").write_text(TARGETS.replace(old, new))
    with pytest.raises(ValueError, match=message):
        bridge.fit("c.yml")


def test_fit_from_python_takes_flags_overrides_and_trainer_arguments(folder):
    override = "--stages/optimizer_params/lr=0.25:float"
    trainer = {"limit_train_batches": 1}
    runner = bridge.fit(*write_project(), override, num_epochs=2, logdir="a b", trainer=trainer)
    assert (runner.state.epoch, runner.state.lr, runner.state.step) == (2, 0.25, 64)
    saved = json.loads(Path("a b/configs/_config.json").read_text())
    assert saved["stages"]["optimizer_params"] == {"optimizer": "SGD", "lr": 0.25}


def test_a_second_project_in_one_process_gets_its_own_code(folder, monkeypatch):
    for name in ("one", "two"):
        (folder / name).mkdir()
        monkeypatch.chdir(folder / name)
        configs = write_project("from .label import LABEL\nNet.label = LABEL")
        Path("src/label.py").write_text(f"LABEL = {name!r}")
        assert bridge.fit(*configs).model.label == name
