"""Plain Python in an enabled environment, and how that release meets the other ways to name one."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.gpu.environment import with_gpus
from tests.projects import write_project

VERSION = "import catalyst; print(catalyst.__version__)"
TRAINING = """
import os, signal, sys, warnings
import torch
from catalyst import dl
warnings.simplefilter("ignore")

class Signal(dl.Callback):
    def on_epoch_start(self, runner):
        print("starts", runner.epoch_step)
        if runner.epoch_step == 2 and "SIGNAL" in os.environ:
            signal.raise_signal(getattr(signal, os.environ["SIGNAL"]))

torch.manual_seed(int(os.environ.get("SEED", torch.initial_seed())))
x = torch.randn(16, 4)
loader = torch.utils.data.DataLoader(list(zip(x, x.argmax(1))), 4, shuffle=True)
model = torch.nn.Linear(4, 4)
dl.SupervisedRunner().train(
    model=model, criterion=torch.nn.CrossEntropyLoss(), num_epochs=3, logdir=sys.argv[1],
    optimizer=torch.optim.SGD(model.parameters(), 0.5), loaders={"train": loader}, fp16=True,
    callbacks=[Signal(dl.CallbackOrder.External)],
)
print(model.bias.tolist())
"""


def last_line(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_a_script_trains_as_under_run_and_notices_pass_its_filters(environment, warm_inside):
    environment.enable("22.4")
    Path("train.py").write_text(TRAINING)
    plain = warm_inside("train.py", "plain", SEED="1")
    under_run = warm_inside("-m", "bridge", "run", "train.py", "run", SEED="1")
    assert last_line(plain) == last_line(under_run)
    assert "bridge: warning: mixed precision is ignored" in plain.stderr
    assert "running as Catalyst 22.04: it is enabled" in under_run.stderr


@pytest.mark.parametrize("signal", ["SIGTERM", "SIGINT"])
def test_run_continues_a_script_that_plain_python_began(environment, warm_inside, signal):
    environment.enable("22.4")
    Path("train.py").write_text(TRAINING)
    cut = warm_inside("train.py", "logs", SIGNAL=signal)
    assert cut.returncode and cut.stderr.count("`python -m bridge run --continue`") == 1
    done = warm_inside("-m", "bridge", "run", "--continue", "train.py", "logs")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"starts (\d)", done.stdout) == ["2", "3"]


def test_the_ranks_that_repeat_a_module_draw_alike(environment, python, folder):
    environment.enable("22.4")
    Path("project").mkdir()
    Path("project/__init__.py").write_text("import catalyst")
    Path("project/train.py").write_text(
        TRAINING.replace("fp16=True", "ddp=True")
        + "open('rank' + os.environ['RANK'], 'w').write(str(x.tolist()))"
    )
    env = with_gpus(2, {"PYTHONPATH": str(environment.site), "OMP_NUM_THREADS": "1"})
    done = python.run([sys.executable, "-m", "project.train", "logs"], folder, env, warm_child=True)
    assert done.returncode == 0, done.stderr
    assert Path("rank0").read_text() == Path("rank1").read_text()
    assert Path("logs/continue").is_dir()


def test_pytest_imports_it_and_is_no_run(environment, warm_inside):
    environment.enable("21.5")
    Path("test_own.py").write_text("""
import catalyst
from bridge.runtime.continuing.run import current_run
def test_it(): assert (catalyst.__version__, current_run()) == ("21.05", None)
""")
    done = warm_inside("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 passed" in last_line(done)


def test_a_project_that_pins_another_release_is_refused_until_the_user_decides(environment):
    environment.enable("20.12")
    Path("requirements.txt").write_text("catalyst==22.4\n")
    Path("show.py").write_text(VERSION)
    done = environment.python("show.py")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "20.12 is enabled in this environment, but requirements.txt:1 pins" in done.stderr
    assert last_line(environment.bridge("run", "show.py")) == "22.04"

    assert "pins catalyst ==22.4" in environment.enable("20.12").stderr
    assert last_line(environment.python("show.py")) == "20.12"
    assert last_line(environment.bridge("run", "show.py")) == "20.12"


def test_a_named_release_beats_the_enabled_one_in_children_too(environment):
    environment.enable("20.12")
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {VERSION!r}])"
    Path("start.py").write_text(child)
    assert last_line(environment.bridge("run", "--catalyst", "21.5", "start.py")) == "21.05"
    installing = "import bridge; bridge.install({})\n" + child
    assert last_line(environment.python("-c", installing.format("'19.11'"))) == "19.11"
    assert last_line(environment.python("-c", installing.format(""))) == "20.12"


def test_fit_and_check_take_it_for_a_project_without_a_pin(environment, warm_inside):
    environment.enable("19.12")
    configs = write_project()
    Path("requirements.txt").unlink()
    done = warm_inside("-m", "bridge", "fit", *configs)
    assert done.returncode == 0 and "Catalyst 19.12: it is enabled" in done.stderr
    report = json.loads(environment.bridge("check", ".", "--json").stdout)
    assert "it is enabled" in str(report) and "is a guess" not in str(report)


def test_verify_does_not_lend_it_to_a_port(environment, warm_inside):
    environment.enable("22.4")
    Path("port").mkdir()
    for script in ("train.py", "port/train.py"):
        Path(script).write_text(TRAINING)
    done = warm_inside("-m", "bridge", "verify", "train.py", "--against", "port", "--", "logs")
    assert done.returncode and "No module named 'catalyst'" in done.stdout + done.stderr
