"""`enable` and `disable`: what they write, and what installers make of it."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import pytest

from bridge import releases
from bridge.cli import main
from bridge.compat import distribution
from bridge.compat.entry_points import programs_of

ROOT = Path(__file__).parents[2]
VERSION = "import catalyst; print(catalyst.__version__)"


def programs_in(environment):
    return sorted(path.name.removeprefix("catalyst-") for path in environment.bin.glob("catalyst*"))


def test_it_is_replaced_by_another_release_and_leaves_nothing_behind(environment):
    before = environment.files()
    environment.enable("20.6")
    assert programs_in(environment) == ["contrib", "data", "dl"]
    assert environment.python("-c", VERSION).stdout == "20.06\n"
    environment.python("-m", "compileall", environment.site / "catalyst")
    environment.enable("22.4")
    assert programs_in(environment) == ["contrib", "run", "tune"]
    assert environment.python("-c", VERSION).stdout == "22.04\n"
    environment.python("-m", "compileall", environment.site / "catalyst")
    assert "22.04 is no longer enabled" in environment.bridge("disable").stdout
    assert environment.files() == before
    assert environment.bridge("disable").returncode == 0


@pytest.mark.parametrize(
    ("release", "programs"),
    [
        ("19.6.3", "contrib data dl"),
        ("20.11", "contrib data dl"),
        ("20.12", "contrib dl"),
        ("21.12", "contrib dl"),
        ("22.2", "contrib"),
        ("22.2.1", "contrib run"),
        ("22.4", "contrib run tune"),
    ],
)
def test_the_programs_are_those_of_the_releases_entry_points(release, programs):
    assert [*programs_of(releases.find(release))] == [f"catalyst-{it}" for it in programs.split()]


def test_it_costs_nothing_until_it_is_imported_and_then_imports_no_torch(environment):
    environment.enable("20.12")
    code = "from sys import modules; print('bridge' in modules); import catalyst; print(*modules)"
    before, *modules = environment.python("-c", code).stdout.split()
    assert before == "False" and "bridge" in modules and "torch" not in modules


def test_pip_leaves_it_alone_and_can_remove_it(environment):
    before = environment.files()
    environment.enable("20.6")
    Path("requirements.txt").write_text("catalyst[cv]==20.06\ncatalyst>=20.5,<=20.6\n")
    done = environment.python("-m", "pip", "install", "-r", "requirements.txt")
    assert done.returncode == 0 and "already satisfied: catalyst" in done.stdout, done.stderr
    assert "does not provide" not in done.stderr
    assert environment.python("-m", "pip", "uninstall", "-y", "catalyst").returncode == 0
    assert environment.files() == before


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (
            "catalyst-20.12.dist-info/METADATA",
            "Name: catalyst\nVersion: 20.12\n",
            "the real Catalyst 20.12 is installed",
        ),
        ("catalyst/__init__.py", "# a copy", "already finds this"),
        ("../../../bin/catalyst-dl", "# the user's", "did not write this file"),
    ],
)
def test_what_it_did_not_write_is_neither_replaced_nor_removed(environment, file, text, cause):
    (environment.site / file).parent.mkdir(exist_ok=True)
    (environment.site / file).write_text(text)
    before = environment.files()
    done = environment.bridge("enable", "20.12")
    assert done.returncode == 2 and cause in done.stderr
    assert environment.bridge("disable").returncode == 0
    assert environment.files() == before and (environment.site / file).read_text() == text


@pytest.fixture
def paths_in_the_folder(folder, monkeypatch):
    (folder / "site").mkdir()
    paths = {"purelib": str(folder / "site"), "scripts": str(folder / "bin")}
    monkeypatch.setattr(sysconfig, "get_path", paths.get)


@pytest.mark.usefixtures("paths_in_the_folder")
def test_a_read_only_environment_is_named(monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda *_: False)  # no mode stops the superuser
    assert main(["enable", "20.12"]) == 2
    assert "site: cannot change this environment: it is read-only" in capsys.readouterr().err
    assert not os.listdir("site")


@pytest.mark.usefixtures("paths_in_the_folder")
def test_a_write_that_fails_is_undone(capsys):
    Path("bin").touch()
    assert main(["enable", "20.12"]) == 2
    assert "cannot change this environment" in capsys.readouterr().err
    assert not os.listdir("site") and distribution.enabled() is None


def test_the_release_is_detected_and_never_guessed(environment):
    before = environment.files()
    assert "nothing in this folder names a release" in environment.bridge("enable").stderr
    Path("train.py").write_text("from catalyst import dl\ndl.SupervisedRunner()")
    done = environment.bridge("enable")
    assert done.returncode == 2 and "each group trains it differently" in done.stderr
    assert environment.files() == before
    cell = {"cell_type": "code", "source": "!pip install catalyst==20.6"}
    Path("train.ipynb").write_text(json.dumps({"cells": [cell]}))
    assert "Catalyst 20.06 is enabled" in environment.enable().stdout
    Path("requirements.txt").write_text("catalyst==21.5\n")
    assert "Catalyst 21.05 is enabled" in environment.enable().stdout


def test_programs_start_from_a_path_with_a_space(make_environment):
    environment = make_environment("my venv")
    environment.enable("20.12")
    assert "of Catalyst 20.12 has no `walk`" in environment.start("catalyst-dl", "walk").stderr


def test_the_wheel_runs_a_script_and_a_program_outside_the_checkout(make_environment, folder):
    environment, source = make_environment(paths=()), folder.with_name(f"{folder.name}-source")
    shutil.copytree(ROOT / "bridge", source / "bridge", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    options = ["--ignore-installed", "--no-deps", "--no-build-isolation", "--no-compile"]
    done = environment.python("-m", "pip", "install", *options, source)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(source)
    assert (environment.site / "bridge/py.typed").exists()
    assert not (environment.site / "catalyst").exists()

    Path("launch.py").write_text("import os; os.system('catalyst-dl walk')")
    done = environment.start("bridge", "run", "--catalyst", "20.6", "launch.py")
    assert "`catalyst-dl` of Catalyst 20.06 has no `walk`" in done.stderr

    shutil.copytree(ROOT / "configs", "configs")
    assert environment.start("bridge", "enable", "19.11.1").returncode == 0
    done = environment.start("catalyst-dl", "run", "-C", "configs/digits/config.yml", "--check")
    assert done.returncode == 0, done.stderr
    Path("show.py").write_text("""
import bridge
from catalyst.dl import utils
print(bridge.__file__, utils.load_checkpoint("logs/digits/checkpoints/best.pth")["stage"])
""")
    done = environment.python("show.py")
    assert done.stdout == f"{environment.site / 'bridge/__init__.py'} finetune\n", done.stderr
