"""Projects with one defect each: `check` names its line, and the run does stop on it."""

import json
import sys
from pathlib import Path

import pytest

from tests.projects import CONFIG, SOURCE

SCRIPT = """\
import torch
from catalyst import dl
{}
rows = torch.utils.data.DataLoader([(torch.ones(1), torch.ones(1))])
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
parts = dict(model=model, optimizer=optimizer, criterion=torch.nn.MSELoss())
dl.SupervisedRunner().train(loaders={{"train": rows, "valid": rows}}, **parts)
"""
HELPERS = {"helpers/__init__.py": "", "helpers/data.py": "def load(): ..."}
A = "import albumentations as A; "
PANDAS = "import pandas as pd; table = pd.DataFrame(); "
OLD_TRANSFORM = """import albumentations as A
class Mine(A.ImageOnlyTransform):
    def __init__(self, always_apply=False, p=0.5):
        super().__init__(always_apply, p)
Mine()"""

# The code, the finding, words of its fix, and words of the run's own error.
SCRIPT_DEFECTS = [
    ("import not_here", "3 error dependency", "provides `not_here`", "not_here"),
    ("def load():\n    import not_here\nload()", "4 error dependency", "provides", "not_here"),
    ("from helpers.date import load", "3 error unknown-name", "`data`", "helpers.date"),
    ("from helpers.data import lode", "3 error unknown-name", "`load`", "lode"),
    ("from fractions import gcd", "3 error unknown-name", "Fraction", "gcd"),
    ("import textwrap; textwrap.dedent(txt='')", "3 error unknown-argument", "`text`", "txt"),
    ("import textwrap; textwrap.indent('')", "3 error missing-argument", "prefix", "prefix"),
    ("from torch._six import inf", "3 error dependency", "collections.abc", "collections.abc"),
    ("import numpy as np; np.in1d(1, 1)", "3 error dependency", "numpy==1.26.4", "numpy==1.26.4"),
    (PANDAS + "table = table.append({})", "3 error dependency", "pandas==1.5.3", "pandas==1.5.3"),
    (A + "A.Cutout()", "3 error dependency", "==1.3.1", "albumentations==1.3.1"),
    (A + "A.CoarseDropout(max_holes=4)", "3 error dependency", "==1.3.1", "train.py:3: album"),
    (A + "A.RandomResizedCrop(8, 8)", "3 error dependency", "size=", "albumentations==1.3.1"),
    (OLD_TRANSFORM, "6 error dependency", "==1.3.1", "train.py:6: album"),
    ("device = torch.device('cuda:99')\ntorch.ones(1).to(device)", "4 error device", "write",
     "CUDA"),
]  # fmt: skip
TRANSFORMS = """  transform_params:
    transform: A.Compose
    transforms:
      - transform: A.HorizontalFlip
      - transform: {}
  train: {{}}
"""
USES_TRANSFORMS = "        self.get_transforms(stage)\n        features ="
# What is replaced in the config or the source, and then as above.
CONFIG_DEFECTS = [
    ("expdir: src", "expdir: code", "c.yml:4 error unknown-name", "--expdir", "`code`"),
    (" as Runner", "", "c.yml:4 error unknown-name", "import it", "no Runner"),
    ("@registry.Model\n", "", "c.yml:2 error unknown-name", "registry", "`Net`"),
    ("Net\nargs", "Net\n  nme: a\nargs", "c.yml:3 error unknown-argument", "`name`", "`nme`"),
    ("  train: {}\n", TRANSFORMS.format("A.Flip"), "c.yml:26 error dependency", "==1.3.1",
     "albumentations==1.3.1"),
    ("  train: {}\n", TRANSFORMS.format("A.Blur\n        always_apply: true"),
     "c.yml:27 error dependency", "`p=1`", "c.yml:27"),
]  # fmt: skip


@pytest.mark.parametrize(("code", "expected", "fix", "error"), SCRIPT_DEFECTS)
def test_a_script_that_stops_does_not_pass(check, command, code, expected, fix, error):
    outcome = check({"train.py": SCRIPT.format(code), **HELPERS}, "20.12")
    assert outcome.brief == [f"train.py:{expected}"] and outcome.status == 1
    assert fix in outcome.findings[0]["fix"]
    done = command("run", "--catalyst", "20.12", "train.py")
    assert done.returncode != 0 and error in done.stderr, done.stderr


@pytest.mark.parametrize(("old", "new", "expected", "fix", "error"), CONFIG_DEFECTS)
def test_a_config_that_stops_does_not_pass(check, command, old, new, expected, fix, error):
    source = SOURCE.replace("        features =", USES_TRANSFORMS).replace(old, new)
    outcome = check({"c.yml": CONFIG.replace(old, new), "src/__init__.py": source}, "20.12")
    assert outcome.brief == [expected]
    assert fix in outcome.findings[0]["fix"]
    done = command("fit", "c.yml", "--catalyst", "20.12")
    assert done.returncode == 2 and error in done.stderr, done.stderr


def test_a_script_that_passes_runs(check, command):
    code = """\
import collections, os.path, numpy as np
from collections import Iterable
from helpers.data import load
try:
    import not_here
except ImportError:
    pass
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.zeros(1, dtype=torch.float).to(device), np.int(1), collections.Mapping, os.getcwd()
rate = torch.optim.SGD([torch.ones(1)], lr=1)
torch.optim.lr_scheduler.ReduceLROnPlateau(rate, "max", 0.5, 3, True)
"""
    assert check({"train.py": SCRIPT.format(code), **HELPERS}, "20.12").brief == []
    done = command("run", "--catalyst", "20.12", "train.py")
    assert done.returncode == 0, done.stderr


def test_a_library_that_no_run_needs_is_a_warning(check):
    files = {
        "train.py": SCRIPT.format("def plot():\n    import charts"),
        "charts.py": "import not_here",
        "explore.py": "import nor_here\nnor_here.show()",
    }
    expected = ["charts.py:1 warning dependency", "explore.py:1 warning dependency"]
    assert check(files, "20.12").brief == expected


def test_only_a_library_is_imported_for_a_fault(check, tmp_path_factory, monkeypatch, folder):
    library = tmp_path_factory.mktemp("site")
    (library / "made.py").write_text(
        "import contextlib\nwith contextlib.suppress(ImportError):\n    import own\n"
        "globals()['at_run_time'] = 1"
    )
    monkeypatch.syspath_prepend(library)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    files = {
        "own.py": f"open({str(folder / 'ran')!r}, 'w')",
        "a.py": "import made, own\nmade.at_run_time\nmade.never",
    }
    assert check(files).brief == ["a.py:3 error unknown-name"]
    assert not Path("ran").exists() and "made" not in sys.modules


def test_a_missing_device_is_reported_at_its_line(check):
    files = {"c.yml": "runner_params: {device: 'cuda:99'}\n" + CONFIG, "src/__init__.py": SOURCE}
    assert check(files, "20.05").brief == ["c.yml:1 error device"]


def test_a_module_of_the_project_hides_no_left_out_name(check):
    source = SOURCE + "from . import extras\nregistry.CALLBACKS.add_from_module(extras)"
    config = CONFIG.replace("CheckpointCallback", "NeptuneLogger")
    outcome = check({"c.yml": config, "src/__init__.py": source, "src/extras.py": ""}, "20.07")
    assert outcome.brief == ["c.yml:21 error left-out"]


def test_configs_that_are_given_together_are_one(check):
    files = {
        "configs/base.yml": CONFIG.replace("  expdir: src\n", "").replace("SGD", "Unset"),
        "made/paths.yml": "args: {expdir: src}",
        "made/rest.yml": "stages:\n  optimizer_params: {optimizer: SGD, momentun: 0.9}",
        "src/__init__.py": SOURCE,
    }
    outcome = check(files, "20.12", paths=list(files)[:3])
    assert outcome.brief == ["made/rest.yml:2 error unknown-argument"]


def test_whole_configs_are_alternatives(check):
    files = {"a.yml": CONFIG.replace("SGD", "Unset"), "b.yml": CONFIG, "src/__init__.py": SOURCE}
    assert check(files, "20.12", paths=["a.yml", "b.yml"]).brief == ["a.yml:13 error unknown-name"]


@pytest.mark.parametrize(
    "line",
    [
        "!pip install catalyst==20.4.2",
        "%pip install -q torch \\\r\n  'catalyst[cv]==20.04.2'",
        "# !pip install catalyst==21.5\nprint('catalyst==22.4')\n!pip3 install -U catalyst==20.4.2",
    ],
)
def test_a_notebook_pins_its_release(check, line):
    cells = [{"cell_type": "code", "source": it} for it in (line, "from catalyst import dl")]
    outcome = check({"a.ipynb": json.dumps({"cells": cells})})
    assert outcome.releases == ["20.04.2"]
    assert "a.ipynb:cell 1:" in outcome.document["releases"][0]["reason"]


def test_the_scripts_of_a_project_get_one_release_in_check_and_run(check, command):
    files = {
        "big.py": "from catalyst import dl\ndl.SupervisedRunner(input_target_key='y')",
        "small.py": "import catalyst.dl\ncatalyst.dl.BatchOverfitCallback(train=2)",
    }
    assert check(files).releases == ["20.12"]
    assert "running as Catalyst 20.12" in command("run", "small.py").stderr
