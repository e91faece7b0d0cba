import json
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from bridge.checking.findings import Code
from bridge.cli import main
from tests.projects import CONFIG, SOURCE

ROOT = Path(__file__).parents[2]
MISSPELT = "from catalyst import dl\ndl.SupervisedRuner()\n"


def test_neither_torch_nor_the_project_is_imported(folder):
    Path("src").mkdir()
    Path("src/__init__.py").write_text(f"open('ran', 'w')\n{SOURCE}")
    Path("config.yml").write_text(CONFIG.replace("lr:", "lrr:"))
    argv = [sys.executable, "-X", "importtime", "-m", "bridge", "check", ".", ROOT / "configs"]

    done = subprocess.run(argv, capture_output=True, text=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1 and "`SGD` has no argument `lrr`" in done.stdout
    assert "bridge.checking.project" in imported
    assert not imported & {"torch", "lightning", "numpy", "src"}
    assert sorted(it.name for it in folder.rglob("*")) == ["__init__.py", "config.yml", "src"]


def test_the_text_gives_release_place_code_cause_fix_and_count(folder, capsys):
    Path("train.py").write_text(MISSPELT)
    Path("requirements.txt").write_text("torch\ncatalyst==22.4\n")

    assert main(["check", "train.py"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "Catalyst 22.04: requirements.txt:2 pins catalyst ==22.4",
        "train.py:2: error[unknown-name] Catalyst 22.04 has no `catalyst.dl.SupervisedRuner`",
        "  fix: did you mean `SupervisedRunner`?",
        "1 error, 0 warnings, 0 notes in 1 file",
    ]


def test_the_json_and_the_codes_are_the_documented_ones(check):
    page = (ROOT / "docs/check.md").read_text()
    shown = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    assert check({"train.py": MISSPELT}, "22.04").document == shown
    table = page.partition("## Codes")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `([a-z-]+)` \|", table, re.MULTILINE) == list(typing.get_args(Code))


@pytest.mark.parametrize("words", [["gone.yml"], [".", "--catalyst", "18.1"]])
def test_a_wrong_call_exits_with_2(folder, capsys, words):
    assert main(["check", *words]) == 2
    assert capsys.readouterr().err.startswith("bridge: error: ")


def test_an_empty_folder_does_not_pass_in_silence(check):
    assert check().brief == [".:1 warning nothing-to-check"]


def test_files_that_cannot_be_checked_are_named_and_stop_nothing(check):
    outcome = check(
        {
            "broken.yml": CONFIG.replace("    lr", "\tlr"),
            "dvc.yaml": "stages:\n  train:\n    cmd: python train.py\n    my_params: {}\n",
            "k8s.yml": "a: !Ref b\n---\nc: 1\n",
            "list.yml": "- 1\n",
            "old.py": "x = 1\nprint 'x'\n",
            "template.yml": CONFIG.replace("0.5", "{{ lr }}"),
            "template.yml.j2": "{% if a %}\n",
            "torn.ipynb": "{",
            "train.py": MISSPELT,
            "zeros.py": b"\0\xff",
            "labels.json": "[1]",
            "env/pyvenv.cfg": "",
            "env/skipped.py": MISSPELT,
        },
        "22.04",
    )
    assert outcome.brief == [
        "broken.yml:14 error unreadable",
        "dvc.yaml:1 note not-a-config",
        "k8s.yml:1 note not-a-config",
        "list.yml:1 note not-a-config",
        "old.py:2 warning unreadable",
        "template.yml:14 note template",
        "template.yml.j2:1 note template",
        "torn.ipynb:1 warning unreadable",
        "train.py:2 error unknown-name",
        "zeros.py:1 warning unreadable",
    ]


def test_a_named_file_that_does_not_parse_is_an_error(check):
    assert check({"a.py": "def"}, paths=["a.py"]).brief == ["a.py:1 error unreadable"]


def test_a_notebook_is_reported_by_cell_and_line_despite_magics(check):
    codes = [
        "%matplotlib inline\n!pip install \\\n  catalyst\nfrom catalyst import dl\ndl.Runner?",
        "%%bash\nls -l | wc",
        "%%time\nfiles = !ls\nfor it in files:\n    !echo {it}\ndl.SupervisedRuner()",
        "def broken(",
    ]
    cells = [{"cell_type": "markdown", "source": ["dl.Nothing"]}]
    cells += [{"cell_type": "code", "source": it.splitlines(keepends=True)} for it in codes]

    outcome = check({"a.ipynb": json.dumps({"cells": cells})}, "22.04")

    found = [(it["cell"], it["line"], it["code"]) for it in outcome.findings]
    assert found == [(4, 5, "unknown-name"), (5, 1, "unreadable")]


def test_a_script_brings_the_modules_that_it_imports(check):
    files = {"train.py": "import parts.a", "parts/a.py": "from . import b", "parts/b.py": MISSPELT}
    outcome = check(files, "22.04", paths=["train.py"])
    assert outcome.brief == ["parts/b.py:2 error unknown-name"]


def test_scripts_of_two_generations_each_get_their_own(check):
    outcome = check(
        {
            "new.py": "from catalyst import dl\ndl.BackwardCallback('loss')",
            "old.py": "from catalyst.dl import RunnerState\nprint(RunnerState)",
            "said.py": "import bridge\nbridge.install('21.5')\nimport catalyst",
        }
    )
    assert outcome.releases == ["22.04", "19.11.1", "21.05"]
    assert outcome.brief == ["old.py:1 warning release"] and outcome.status == 0


def test_a_pin_that_bridge_does_not_run_is_an_error(check):
    outcome = check({"train.py": MISSPELT, "requirements.txt": "catalyst==19.3"})
    assert outcome.brief == ["train.py:1 error release"]
