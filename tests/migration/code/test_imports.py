import ast
import itertools

import pytest

from bridge.migration.code import CompatUse

V20 = "bridge.compat.v20"


@pytest.mark.parametrize(
    ("before", "after", "names"),
    [
        (
            "from catalyst import dl, utils\ndl.Runner",
            f"from {V20} import dl\ndl.Runner",
            "dl.Runner",
        ),
        (
            "import catalyst\nimport catalyst.dl\ncatalyst.dl.CallbackOrder.Metric",
            "from bridge.compat import v20 as catalyst\ncatalyst.dl.CallbackOrder.Metric",
            "dl.CallbackOrder",
        ),
        (
            "import os, catalyst.dl as d\nd.Runner",
            f"from {V20} import dl as d\nimport os\nd.Runner",
            "dl.Runner",
        ),
        (
            "from catalyst.contrib.nn import *\nAdam, RAdam",
            f"from torch.optim import Adam\nfrom {V20}.contrib.nn import RAdam\nAdam, RAdam",
            "contrib.nn.RAdam",
        ),
        ("from catalyst.dl import *\neval(x)", f"from {V20}.dl import *\neval(x)", "dl"),
        (
            "def f():\n    from catalyst.contrib.nn import Linear as L, Lamb\n    return L, Lamb",
            "def f():\n    from torch.nn import Linear as L\n"
            f"    from {V20}.contrib.nn import Lamb\n    return L, Lamb",
            "contrib.nn.Lamb",
        ),
        (
            "from catalyst.contrib import nn\nnn.Linear(nn.SGD)",
            "import torch\ntorch.nn.Linear(torch.optim.SGD)",
            "",
        ),
        (
            "from catalyst.dl import (\n    Runner,  # ours\n    Callback,  # theirs\n)\nCallback",
            f"from {V20}.dl import (\n    # ours\n    Callback,  # theirs\n)\nCallback",
            "dl.Callback",
        ),
        (
            "from catalyst.dl import IRunner\ndef f(runner: 'IRunner'): ...",
            f"from {V20}.dl import IRunner\ndef f(runner: 'IRunner'): ...",
            "dl.IRunner",
        ),
        (
            "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import catalyst\nx = 1",
            "x = 1",
            "",
        ),
        ("from catalyst import utils\ndef f(utils): utils.x", "def f(utils): utils.x", ""),
        (
            "from importlib import import_module as f\nf(f'catalyst.{x}'), f('catalyst_x')",
            f"from importlib import import_module as f\nf(f'{V20}.{{x}}'), f('catalyst_x')",
            "catalyst",
        ),
        (
            "__import__('catalyst.dl').dl",
            f'__import__("{V20}", fromlist=["__name__"]).dl',
            "catalyst",
        ),
        ("open('catalyst.txt')", "open('catalyst.txt')", ""),
    ],
)
def test_catalyst_is_no_longer_imported(old, before, after, names):
    copied = old.rewrites(before, after)

    assert [it.name for it in copied.compat_uses] == names.split()


def test_a_use_is_listed_at_its_first_line_in_the_new_file(old):
    text = "from catalyst import dl\nfrom catalyst import utils\n" + "utils.set_requires_grad\n" * 2

    copied = old.copy({"src/__init__.py": text})

    assert copied.compat_uses == [CompatUse("src/__init__.py", 2, "utils.set_requires_grad")]


@pytest.mark.parametrize(
    ("other", "stays"),
    [
        ("", False),
        ("from src import *\nSIZE", False),
        ("from . import Runner", False),
        ("from . import Runner\nRunner()", True),
        ("from src import *\nRunner()", True),
        ("import src\nsrc.Runner()", True),
        ("import src\ngetattr(src, name)", True),
    ],
)
def test_a_reexport_goes_unless_another_file_takes_it(old, other, stays):
    entry = "from catalyst.dl import SupervisedRunner as Runner\n"
    entry += '__all__ = ("Runner", "SIZE")\nSIZE = 1\n'

    copied = old.copy({"src/__init__.py": entry, "src/other.py": other})

    after = entry.replace("catalyst", V20) if stays else '__all__ = ("SIZE",)\nSIZE = 1\n'
    assert copied.files["src/__init__.py"].decode() == after


@pytest.mark.parametrize(
    "layout",
    [
        "{}, {}, {}",
        "({}, {}, {},)",
        "(\n    {},\n    {},\n    {}\n)",
        "({},  # a, b\n    {}, {},\n)",
        "(\n    {}, {},  # a, b\n    {},\n)",
        "({}\n    , {}\n    , {})",
        "\\\n    {}, \\\n    {}, \\\n    {}",
    ],
)
def test_any_names_can_leave_an_import_however_it_is_laid_out(old, layout):
    names = ("Callback", "IRunner", "Runner")
    choices = [it for count in (1, 2) for it in itertools.combinations(names, count)]
    statement = f"from catalyst.dl import {layout.format(*names)}\n"
    files = {f"src/{'_'.join(used)}.py": statement + ", ".join(used) for used in choices}

    copied = old.copy({"src/__init__.py": "", **files})

    for used, file in zip(choices, files, strict=True):
        text = copied.files[file].decode()
        assert tuple(it.name for it in ast.parse(text).body[0].names) == used
        assert text.count("# a, b") == layout.count("# a, b")


@pytest.mark.parametrize(
    ("bases", "left"),
    [
        ("(ConfigExperiment)", ""),
        ("(\n    ConfigExperiment,\n)", ""),
        ("(Mixin, ConfigExperiment)", "(Mixin)"),
        ("(ConfigExperiment, Mixin)", "(Mixin)"),
    ],
)
def test_a_detached_class_and_its_own_ancestors_lose_catalysts_bases(old, bases, left):
    text = "class Mixin: ...\nclass Base{}: ...\nclass Experiment(Base): ...\n"
    entry = "from catalyst.dl import ConfigExperiment\n" + text.format(bases)

    copied = old.copy({"src/__init__.py": entry}, detached=["Experiment"])

    assert copied.files["src/__init__.py"].decode() == text.format(left)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "head"), [("utf-8-sig", "# Сеть\n"), ("cp1251", "# coding: cp1251\n# Сеть\n")]
)
def test_encoding_and_line_endings_are_kept(old, newline, encoding, head):
    def saved(text):
        return (head + text).replace("\n", newline).encode(encoding)

    before = saved("import catalyst\nfrom catalyst.contrib.nn import SGD, ReLU\nя = SGD, ReLU\n")
    plain = saved("x  =  '\\d'\f")

    copied = old.copy({"src/__init__.py": before, "src/plain.py": plain})

    after = saved("from torch.optim import SGD\nfrom torch.nn import ReLU\nя = SGD, ReLU\n")
    assert copied.files == {"src/__init__.py": after, "src/plain.py": plain}
