"""`bridge run NOTEBOOK`, and `%load_ext bridge`."""

import json
import os
import sys
import zipfile
from pathlib import Path

import pytest


def write_notebook(*codes, path="train.ipynb"):
    cells = [{"cell_type": "markdown", "source": ["# Title"]}]
    cells += [{"cell_type": "code", "source": code.splitlines(True)} for code in codes]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"nbformat": 4, "cells": cells}))
    return path


def test_it_trains_in_its_folder_on_the_release_that_it_pins(command):
    notebook = write_notebook(
        "# !pip install catalyst==19.11\nif False:\n    !pip install -q catalyst==21.5",
        "%matplotlib inline\n%env GREETING=hello\nwords = !echo $GREETING\n!exit 3",
        "import catalyst, torch\nfrom catalyst import dl\nmodel = torch.nn.Linear(1, 1, False)",
        "%%time\ntorch.nn.init.zeros_(model.weight)\nones = torch.ones(1, 1)\n"
        "dl.SupervisedRunner().train(model=model, criterion=torch.nn.MSELoss(), logdir='logs',\n"
        "    optimizer=torch.optim.SGD(model.parameters(), 0.25),\n"
        "    loaders={'train': [(ones, ones)]})",
        "print(catalyst.__version__, words, model.weight.item())",
        path="notebooks/train.ipynb",
    )
    done = command("run", notebook)
    assert done.stdout.endswith("21.05 ['hello'] 0.5\n"), done.stderr
    assert "train.ipynb:cell 3: a shell command ended with status 3" in done.stderr
    assert Path("notebooks/logs/checkpoints").is_dir()


@pytest.mark.parametrize(
    ("code", "status", "shown"),
    [
        ("x = 1\nx / 0", 1, 'File "train.ipynb:cell 3", line 2'),
        ("%%capture\n1 / 0", 1, "ZeroDivisionError"),
        ("def f(:", 1, "SyntaxError"),
        ("%nonsense", 2, "`%nonsense` not found"),
        ("import bridge; bridge.install('18')", 2, "is not a release"),
    ],
)
def test_an_error_stops_it_and_names_the_cell(command, code, status, shown):
    done = command("run", "--catalyst", "22", write_notebook("x = 0", code, "print('later')"))
    assert (done.returncode, done.stdout) == (status, "")
    assert shown in done.stderr and "error: train.ipynb:cell 3" in done.stderr


def test_what_cannot_work_is_refused_before_any_cell(command):
    notebook = write_notebook("print(1)\nfrom catalyst import dl\n%time dl.SupervisedRunner()")
    Path("empty.ipynb").touch()
    for words, cause in [
        ([notebook], "each group trains it differently"),
        (["--continue", notebook], "keeps no state"),
        (["empty.ipynb"], "not a notebook"),
    ]:
        done = command("run", *words)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_pip_does_not_put_the_real_one_in_place(environment):
    for version in ("20.12", "22.4"):
        with zipfile.ZipFile(f"catalyst-{version}-py3-none-any.whl", "w") as wheel:
            info = f"catalyst-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: catalyst\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    before = environment.files()
    notebook = write_notebook(
        "%pip install -f . catalyst==20.12",
        "!python -m pip install -f . -U catalyst",
        "import catalyst; print(catalyst.__version__)",
    )
    done = environment.bridge("run", notebook)
    assert done.stdout.count("already satisfied") == 2 and done.stdout.endswith("20.12\n")
    assert environment.files() == before


def test_the_extension_serves_a_live_notebook(python, folder):
    Path("kernel.py").write_text("""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir="profile")
for cell in ["%load_ext bridge", "if False:\\n  !pip install catalyst==20.6", "%load_ext bridge"]:
    print("error:", shell.run_cell(cell, store_history=True).error_in_exec)
shell.run_cell("import catalyst; print(catalyst.__version__)\\n!catalyst-dl walk")
""")
    kept = {name: text for name, text in os.environ.items() if not name.startswith("BRIDGE_")}
    done = python.run([sys.executable, "kernel.py"], folder, kept)
    assert "first name the release" in done.stdout and done.stdout.count("error: None") == 2
    assert "\n20.06\n" in done.stdout and "of Catalyst 20.06 has no `walk`" in done.stdout
