import subprocess
import sys
from pathlib import Path

import pytest

from bridge.migration.code import tidy

REPOSITORY = Path(__file__).parents[3]


def ruff(*words):
    command = [sys.executable, "-m", "ruff", *words, "--no-cache"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_tidied_project_passes_ruff_under_any_surrounding_config(old):
    old.write(
        {
            "../ruff.toml": "line-length = 20\nlint.select = ['ALL']\n",
            "types.py": "import sys\nimport os\n__all__=['sys','os']\n",
            "my [v2]/é.py": "import sys, os  # for later\nx=1\n",
            "build/legacy.py": "# coding: cp1251\n# Сеть\n".encode("cp1251"),
            "../linked/raw.py": "x=1",
        }
    )
    (old.root / "data").symlink_to(old.root.parent / "linked")

    assert tidy(old.root, ["types.py"])

    (old.root / "types.py").rename(old.root / "sorted.py")
    assert Path("sorted.py").read_text() == 'import os\nimport sys\n\n__all__ = ["os", "sys"]\n'
    assert Path("my [v2]/é.py").read_text() == "import sys, os  # for later\nx=1\n"
    assert Path("data/raw.py").read_text() == "x=1"
    for done in (ruff("check", old.root), ruff("format", "--check", old.root)):
        assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_findings_in_generated_files_are_not_hidden(old):
    old.write({"own.py": "import os\n", "new/own.py": "import os\n"})

    tidy(old.root, ["new/own.py"])

    findings = ruff("check", "--output-format=concise").stdout.splitlines()
    assert [line.split(":")[0] for line in findings if "F401" in line] == ["new/own.py"]


@pytest.mark.parametrize(
    "entry",
    [
        "from .b import *\nfrom .a import *\n",
        "from .b import Net\nfrom .a import Net\n",
        "from .z import Base\nfrom .child import Child\n",
    ],
)
def test_imports_whose_order_matters_stay_in_it(old, entry):
    child = "from . import Base\n" if "child" in entry else ""
    old.write({"src/__init__.py": entry, "src/child.py": child})

    tidy(old.root, [])

    assert Path("src/__init__.py").read_text() == entry
    assert ruff("check").returncode == 0


def test_without_ruff_only_its_config_is_written(old, monkeypatch):
    old.write({"own.py": "x=1"})
    monkeypatch.setitem(sys.modules, "ruff", None)

    assert not tidy(old.root, [])

    assert Path("own.py").read_text() == "x=1"
    assert Path("ruff.toml").exists()


def test_the_digits_example_comes_out_free_of_catalyst_and_bridge(old, python):
    files = [REPOSITORY / "configs/digits.csv.gz", *REPOSITORY.glob("configs/digits/src/*.py")]
    copied = old.copy(
        {it.relative_to(REPOSITORY): it.read_bytes() for it in files},
        release="19.11.1",
        expdir="configs/digits/src",
        detached=["Experiment"],
    )
    main = f"""
        import sys
        sys.path[:0] = {copied.search_path}
        sys.modules.update(catalyst=None, bridge=None)
        import src
        print(len(src.Experiment().get_datasets("any", valid_rows=297)["train"]))
        """
    old.write({f"../new/{name}": it for name, it in (copied.files | {"main.py": main}).items()})
    new = old.root.parent / "new"

    tidy(new, ["main.py"])

    assert python.run([sys.executable, "main.py"], new).stdout == "1500\n"
    assert "per-file-ignores" not in (new / "ruff.toml").read_text()
