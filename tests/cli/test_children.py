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
    ],
)
def test_python_takes_a_program_as_a_module(environment, release, module, answer):
    environment.enable(release)
    done = environment.python("-m", module, "walk")
    assert done.returncode == 2 and answer in done.stderr
