"""Catalyst's programs and child processes under `bridge run`, without `enable`."""

from pathlib import Path

import pytest

from tests.projects import write_project

VERSION = "import catalyst; print(catalyst.__version__)"


def test_every_kind_of_child_gets_the_release(environment):
    Path("start.py").write_text(f"""
import multiprocessing, subprocess, sys
import catalyst
from joblib import Parallel, delayed

def version():
    return catalyst.__version__

if __name__ == "__main__":
    print(*Parallel(n_jobs=2)([delayed(version)()]), flush=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(version), flush=True)
    subprocess.run([sys.executable, "-c", {VERSION!r}], cwd="/")
    subprocess.run(["catalyst-dl", "walk"])
""")
    done = environment.bridge("run", "--catalyst", "20.6", "start.py")
    assert done.stdout.split() == ["20.06"] * 3, done.stderr
    assert "`catalyst-dl` of Catalyst 20.06 has no `walk`" in done.stderr


@pytest.mark.parametrize("child", [["train.py"], ["-c", "import train"]])
def test_a_child_does_not_train_on_the_guess_of_its_launcher(environment, child):
    Path("train.py").write_text("from catalyst import dl\ndl.SupervisedRunner()")
    Path("start.py").write_text(
        f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, *{child}]))"
    )
    done = environment.bridge("run", "start.py")
    assert done.returncode == 2 and "to requirements.txt" in done.stderr


def test_the_python_of_another_environment_keeps_its_own_catalyst(environment, make_environment):
    other = make_environment(paths=())
    (other.site / "borrowed.pth").unlink()
    (other.site / "catalyst.py").write_text("__version__ = 'its own'")
    command = [str(other.bin / "python"), "-c", VERSION]
    Path("start.py").write_text(f"import subprocess; subprocess.run({command})")
    assert environment.bridge("run", "--catalyst", "22", "start.py").stdout == "its own\n"


@pytest.mark.parametrize("words", [["catalyst.dl", "run"], ["catalyst.dl.scripts.run"]])
def test_run_takes_a_program_as_a_module(command, words):
    done = command("run", "-m", *words, "--config", *write_project())
    assert done.returncode == 0 and "Catalyst 19.11.1" in done.stderr, done.stderr
    assert Path("logs/checkpoints/best.pth").exists()


@pytest.mark.parametrize(
    ("release", "module", "answer"),
    [
        ("20.6", "catalyst.data", "`catalyst-data` of Catalyst 20.06"),
        ("20.12", "catalyst.contrib", "`catalyst-contrib` of Catalyst 20.12"),
        ("22.4", "catalyst.contrib.scripts.run", "bridge: error: walk"),
        ("22.4", "catalyst.dl", "`catalyst.dl` of Catalyst 22.04 is no program"),
    ],
)
def test_python_takes_a_program_as_a_module(environment, release, module, answer):
    environment.enable(release)
    done = environment.python("-m", module, "walk")
    assert done.returncode == 2 and answer in done.stderr


def test_a_program_tells_its_version_and_subcommands_without_torch(environment):
    environment.enable("20.12")
    for flag, answer in (("--version", "catalyst-dl 20.12"), ("--help", "quantize")):
        done = environment.start("catalyst-dl", flag, PYTHONPROFILEIMPORTTIME="1")
        imported = {line.split()[-1] for line in done.stderr.splitlines()}
        assert answer in done.stdout and "bridge" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("script", "fix"), [("catalyst-dl", "run -m catalyst.dl`"), ("train.sh", "`bridge enable`")]
)
def test_run_says_how_to_start_what_is_not_python(command, script, fix):
    Path("train.sh").write_text("catalyst-dl run")
    done = command("run", script)
    assert done.returncode == 2 and fix in done.stderr


def test_a_forked_worker_leaves_its_logdir_to_the_next_one(command):
    Path("start.py").write_text("""
import multiprocessing, torch
from catalyst import dl

def train():
    model = torch.nn.Linear(1, 1)
    loader = torch.utils.data.DataLoader([(torch.ones(1), torch.ones(1))])
    dl.SupervisedRunner().train(
        model=model, criterion=torch.nn.MSELoss(), loaders={"train": loader}, logdir="logs",
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
    )
    return "trained"

context = multiprocessing.get_context("fork")
with context.Pool(1) as first, context.Pool(1) as second:
    print(first.apply(train), second.apply(train))
""")
    done = command("run", "--catalyst", "22.4", "start.py")
    assert done.stdout.endswith("trained trained\n"), done.stderr
