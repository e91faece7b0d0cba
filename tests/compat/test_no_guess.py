"""A project is refused if, and only if, the releases that fit it would train it differently."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import bridge
from bridge import releases
from bridge.compat.detection import detect_config, detect_scripts
from bridge.compat.detection.differences import NEEDS, THROUGH_THE_PROJECT
from bridge.config.config import Config
from bridge.errors import BridgeError
from bridge.releases.quirks import numerical_values
from bridge.settings import run_settings
from tests.projects import write_project

SCRIPT = """
import torch
from catalyst import dl
torch.manual_seed(0)
x = torch.randn(70, 4)
loader = torch.utils.data.DataLoader(list(zip(x, x[:, :3].argmax(1))), 8, shuffle=True)
model = torch.nn.Linear(4, 3)
optimizer = torch.optim.Adam(model.parameters(), 0.05)
runner = dl.SupervisedRunner()
runner.train(
    model=model, criterion=torch.nn.CrossEntropyLoss(), optimizer=optimizer, num_epochs=3,
    loaders={"train": loader, "valid": loader}, logdir="logs", callbacks=[],
)
open("norm.txt", "w").write(repr(model.weight.norm().item()))
"""
DECAYING = ("0.05)", "0.05, weight_decay=0.1)")


@pytest.fixture(autouse=True)
def project_root(folder, monkeypatch):
    monkeypatch.setattr(run_settings, "release", None)
    (folder / ".git").mkdir()


def write(script=SCRIPT, pin=None):
    Path("train.py").write_text(script)
    if pin:
        Path("requirements.txt").write_text(f"catalyst{pin}\n")


def groups_of(script, pin=None):
    write(script, pin)
    return [it[0].name for it in detect_scripts([Path("train.py")]).candidates]


def unpinned_config(**changes):
    configs = write_project(**changes)
    Path("requirements.txt").unlink()
    return configs


def assert_refused(done):
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert "19.11.1" in done.stderr and "20.01.1" in done.stderr
    assert "add the line `catalyst==" in done.stderr and not Path("logs").exists()


@pytest.mark.parametrize("pin", [None, ">=19.8"])
def test_a_script_is_refused_until_the_line_is_added(command, pin):
    write(pin=pin)
    done = command("run", "train.py")
    assert_refused(done)
    assert "20.12" in done.stderr and "22.04" in done.stderr
    with open("requirements.txt", "a") as pins:
        print(re.search("add the line `(.*?)`", done.stderr)[1], file=pins)
    assert command("run", "train.py").returncode == 0


@pytest.mark.parametrize("words", ["fit", "migrate --out new", "verify --against ."])
def test_a_config_is_refused_by_each_command(command, words):
    verb, *flags = words.split()
    Path("main.py").touch()
    Path("config.yaml").touch()
    assert_refused(command(verb, *unpinned_config(), *flags))
    assert not Path("new").exists()


def test_check_reports_it(command):
    write()
    assert "a run is refused" in command("check", ".").stdout
    write(pin=">=20.7,<=20.12")
    assert "refused" not in command("check", ".").stdout


def test_install_detects_or_refuses(python, folder):
    write(f"import bridge\nbridge.install()\n{SCRIPT}")
    assert_refused(subprocess.run([sys.executable, "train.py"], capture_output=True, text=True))
    Path("requirements.txt").write_text("catalyst==20.6")
    done = python.run([sys.executable, "train.py"], folder)
    assert done.returncode == 0 and "running as Catalyst 20.06" in done.stderr


def test_a_runner_that_the_files_do_not_show_is_refused_when_it_is_asked_for(command):
    write(SCRIPT.replace("from catalyst import dl", 'exec("from catalyst import dl")'))
    assert_refused(command("run", "train.py"))


@pytest.mark.parametrize(
    "script",
    [
        "import torch",
        "from catalyst import utils\nutils.set_global_seed(1)",
        f"import bridge\nbridge.install('20.12')\n{SCRIPT}",
        f"import bridge\nbridge.install('20' + '.12')\n{SCRIPT}",
        SCRIPT.replace("from catalyst import dl", "from bridge.compat.v22 import dl"),
        f"{SCRIPT}\ndl.BackwardCallback, dl.WandbLogger",
    ],
)
def test_what_needs_no_guess_runs(command, script):
    write(script)
    done = command("run", "train.py")
    assert done.returncode == 0, done.stderr


def test_fit_takes_an_installed_release_but_not_that_of_the_project_before():
    configs = unpinned_config()
    bridge.fit(*configs, catalyst="19.10")
    with pytest.raises(BridgeError, match="each group trains it differently"):
        bridge.fit(*configs)
    bridge.install("19.12")
    bridge.fit(*configs)
    assert releases.installed().name == "19.12"


@pytest.mark.parametrize(
    ("change", "pin", "groups"),
    [
        (("", ""), ">=20.5.1,<21", ["20.05.1"]),
        (("", ""), ">=21,<22", ["21.03", "21.10"]),
        (("", ""), ">=21.12", ["21.12", "22.02"]),
        (DECAYING, ">=20.6,<21", ["20.06", "20.12"]),
        (("Adam", "AdamW"), ">=20.6,<21", ["20.06", "20.12"]),
        (("0.05)", "**settings)"), ">=20.11,<21", ["20.11", "20.12"]),
        (("[]", "[dl.EarlyStoppingCallback(2)]"), ">=20.6,<21", ["20.06", "20.07"]),
        (("[]", "[dl.OptimizerCallback(accumulation_steps=2)]"), "~=20.4.0", ["20.04", "20.04.2"]),
        (("[]", "[dl.OptimizerCallback()]"), "~=20.4.0", ["20.04"]),
        (("runner.train", "for _ in 'ab': runner.train"), ">=20.6,<21", ["20.06", "20.07"]),
        (("[]", "[catalyst.contrib.nn.DiceLoss()]"), ">=20.6,<21", ["20.06", "20.12"]),
    ],
)
def test_only_what_a_project_uses_tells_releases_apart(change, pin, groups):
    assert groups_of(f"import catalyst\n{SCRIPT.replace(*change)}", pin) == groups


def test_a_hook_that_only_some_releases_call_tells_them_apart():
    hook = "class Own(Base):\n    def _postprocess_model_for_stage(self, stage, model): ..."
    script = f"{SCRIPT}\nclass Base(dl.ConfigExperiment): ...\n{hook}"
    write(script, ">=20.5.1,<=20.6")
    assert detect_scripts([Path("train.py")]).rivals


def test_a_loss_tells_releases_apart_without_a_runner():
    assert groups_of("from catalyst.contrib import nn\nnn.DiceLoss()", "~=20.6")[1:] == ["20.12"]


def test_an_override_on_the_command_line_counts():
    config = Config(write_project())
    Path("requirements.txt").write_text("catalyst>=20.11")
    assert not detect_config(config).rivals
    assert detect_config(config, flags=["--stages/optimizer_params/weight_decay=0.1:float"]).rivals


@pytest.mark.parametrize("change", [("", ""), DECAYING])
def test_the_groups_are_those_of_the_weights(command, change):
    write(SCRIPT.replace(*change), ">=20.5.1,<21")
    norms = []
    for group in detect_scripts([Path("train.py")]).candidates:
        norms.append(set())
        for release in {group[0], group[len(group) // 2], group[-1]}:
            assert command("run", "--catalyst", release.name, "train.py").returncode == 0
            norms[-1].add(Path("norm.txt").read_text())
    assert all(len(it) == 1 for it in norms) and len(set().union(*norms)) == len(norms)


def test_every_entry_of_the_tables_names_a_quirk():
    quirks = [it.quirks for it in releases.REFERENCES.values()]
    numerical = " ".join(name for it in quirks for name in numerical_values(it))
    assert [it for it in NEEDS if not re.search(it, numerical)] == []
    assert THROUGH_THE_PROJECT.keys() <= {name for it in quirks for name in vars(it)}
