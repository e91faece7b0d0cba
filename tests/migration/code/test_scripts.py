import json
from pathlib import Path

import libcst as cst
import pytest
from libcst.codemod.visitors import ImportItem

from bridge import releases
from bridge.errors import BridgeError
from bridge.migration.code import CompatUse, Edits, copy_code, with_imports


@pytest.fixture
def copy(old):
    def copy(files, **arguments):
        old.write(files)
        script = Path(next(iter(files)))
        return copy_code(root=old.root, release=releases.find("21.9"), script=script, **arguments)

    return copy


def runners_become_trainers(project, source):
    edits = Edits(source)
    for call in source.find(cst.Call):
        if (found := project.definition(source, call.func)) and found.name == "SupervisedRunner":
            edits.replace(call, "Trainer()")
    module = edits.apply()
    is_changed = module is not source.module
    return with_imports(module, [ImportItem("lightning", "Trainer")]) if is_changed else module


def notebook(*cells):
    """A cell that starts with `>` is markdown."""
    code = {"cell_type": "code", "execution_count": 3, "outputs": [{"output_type": "stream"}]}
    document = {
        "cells": [
            ({"cell_type": "markdown"} if text[:1] == ">" else code)
            | {"id": str(number), "metadata": {"tags": ["é"]}, "source": text.splitlines(True)}
            for number, text in enumerate(cells)
        ],
        "metadata": {"kernelspec": {"name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document).encode()


def cells_of(content):
    return ["".join(cell["source"]) for cell in json.loads(content)["cells"]]


def test_a_script_comes_with_its_siblings_and_its_data(copy):
    script = "import sys\nsys.path.append('../lib')\nimport net, tools\nopen('rows.csv')\n"
    wanted = {"run/train.py": script, "run/net.py": "", "lib/tools.py": "", "rows.csv": "", "b": ""}

    copied = copy(wanted | {"run/other.py": "", "other.csv": ""}, texts=["b"])

    assert copied.files == {name: text.encode() for name, text in wanted.items()}


def test_a_script_outside_the_root_is_refused(copy):
    with pytest.raises(BridgeError, match="run from its folder"):
        copy({"../train.py": ""})


@pytest.mark.parametrize(
    ("imports", "runner"),
    [
        ("from catalyst import dl", "dl.SupervisedRunner"),
        ("from catalyst.runners.runner import SupervisedRunner as R", "R"),
        ("from catalyst.dl import *", "SupervisedRunner"),
        (
            "import bridge\nbridge.install('21.9')\nimport catalyst.dl",
            "catalyst.dl.SupervisedRunner",
        ),
    ],
)
def test_a_callers_rule_asks_what_an_expression_is(copy, imports, runner):
    files = {"train.py": f"import os\n{imports}\nrunner = {runner}()  # ours\n"}

    copied = copy(files, rules=[runners_become_trainers])

    assert copied.files["train.py"] == (
        b"import os\nfrom lightning import Trainer\n\nrunner = Trainer()  # ours\n"
    )
    assert copied.compat_uses == []


def test_a_script_that_still_needs_bridge_names_its_release(copy):
    files = {"train.py": '"""Doc."""\nimport own\n', "own.py": "from catalyst import dl\ndl.Runner"}

    copied = copy(files)

    assert copied.files["train.py"] == (
        b'"""Doc."""\nimport bridge\nbridge.install("21.09")\nimport own\n'
    )


def test_a_notebooks_cells_are_rewritten_together(copy):
    content = notebook(
        "> from catalyst import dl",
        "!pip install -q catalyst[ml]==21.9 timm\n%matplotlib inline",
        "import bridge\nbridge.install('21.9')",
        "import os\nfrom catalyst import dl\nfrom catalyst.contrib import nn\n# the end",
        "%%bash\necho dl.SupervisedRunner() > rows.csv\n",
        "%%time\nfiles = !ls\nif files:\n    !echo {files}\n    %time r = dl.SupervisedRunner()",
        "",
        "  nn.Linear(1, 2);",
        "this is not Python",
    )

    copied = copy({"a.ipynb": content, "rows.csv": "1"}, rules=[runners_become_trainers])

    assert cells_of(copied.files["a.ipynb"]) == [
        "> from catalyst import dl",
        "!pip install -q -r requirements.txt timm\n%matplotlib inline",
        "from lightning import Trainer\nimport os\nimport torch\n# the end",
        "%%bash\necho dl.SupervisedRunner() > rows.csv\n",
        "%%time\nfiles = !ls\nif files:\n    !echo {files}\n    %time r = Trainer()",
        "",
        "torch.nn.Linear(1, 2);",
        "this is not Python",
    ]
    before, after = json.loads(content), json.loads(copied.files["a.ipynb"])
    assert after | {"cells": []} == before | {"cells": []}
    assert after["cells"][0] == before["cells"][0]
    assert after["cells"][3] == before["cells"][4] | {"outputs": [], "execution_count": None}
    assert "rows.csv" in copied.files


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%pip install -U 'catalyst >= 21' x", "%pip install -U -r requirements.txt x"),
        ("pip install catalyst catalyst-lightning-bridge", "pip install -r requirements.txt"),
        (
            "!pip install git+https://example.com/team/catalyst@master && ls",
            "!pip install -r requirements.txt && ls",
        ),
        ("!pip install catalyst-extras", "!pip install catalyst-extras"),
        ("# pip install catalyst", "# pip install catalyst"),
        ("note = 'pip install catalyst first'", "note = 'pip install catalyst first'"),
    ],
)
def test_a_notebook_installs_the_requirements_in_place_of_catalyst(copy, before, after):
    assert cells_of(copy({"a.ipynb": notebook(before)}).files["a.ipynb"]) == [after]


def test_what_a_magic_reads_stays_imported_and_is_listed_by_its_cell(copy):
    content = notebook("> Title", "from catalyst import utils", "!ls\n%timeit utils.get_device()")

    copied = copy({"a.ipynb": content})

    assert "from bridge.compat.v21 import utils" in cells_of(copied.files["a.ipynb"])[1]
    assert copied.compat_uses == [CompatUse("a.ipynb", 2, "utils", cell=3)]


def test_a_file_that_is_no_notebook_is_refused(copy):
    with pytest.raises(BridgeError, match=r"a\.ipynb: not a notebook of format 4"):
        copy({"a.ipynb": '{"worksheets": []}'})
