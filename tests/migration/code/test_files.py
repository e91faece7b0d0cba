import pytest

from bridge.errors import BridgeError
from bridge.migration.code import own_file

LARGE = b"0" * (2**20 + 1)


def test_the_expdir_and_what_it_imports_are_copied_and_nothing_else(old):
    wanted = {
        "src/__init__.py": "def f():\n    from lib.deep import leaf\n",
        "src/spare.py": "import importlib\nimportlib.import_module(f'zoo.{name}')\n",
        "lib/__init__.py": "",
        "lib/deep/leaf.py": "from ..near import x\n",
        "lib/near.py": "x = 1\n",
        "zoo/net.py": "",
        "named.py": "",
    }
    unwanted = [
        "train.py",
        "lib/far.py",
        "src/._spare.py",
        "src/env/pyvenv.cfg",
        "src/env/lib/six.py",
        "src/run/configs/_config.json",
        "src/run/code/src/__init__.py",
    ]

    copied = old.copy(wanted | dict.fromkeys(unwanted, ""), modules=["named", "torch.nn"])

    assert copied.files == {name: text.encode() for name, text in wanted.items()}
    assert (copied.links, copied.search_path) == ({}, [])


@pytest.mark.parametrize(
    ("expdir", "entry", "place", "search_path"),
    [
        ("runs/one", "from . import sibling", "runs/one", ["runs"]),
        ("runs/one", "import sibling", "runs/one", ["runs", "runs/one"]),
        ("../outside", "import outside.sibling", "outside", []),
        (".", "import sibling", "old", ["old"]),
    ],
)
def test_modules_keep_their_import_names(old, expdir, entry, place, search_path):
    copied = old.copy({f"{expdir}/__init__.py": entry, f"{expdir}/sibling.py": ""}, expdir=expdir)

    assert list(copied.files) == [f"{place}/__init__.py", f"{place}/sibling.py"]
    assert copied.search_path == search_path


def test_the_root_as_expdir_leaves_scripts_behind_and_data_where_it_is_read(old):
    files = {"__init__.py": "", "train.py": "", "tools/plot.py": "", "rows.csv": "1"}

    copied = old.copy(files, expdir=".", texts=["rows.csv"])

    assert (list(copied.files), copied.links) == (
        ["old/__init__.py", "old/rows.csv", "rows.csv"],
        {},
    )


@pytest.mark.parametrize("broken", [b"x = 1\nprint 'old'\n", b"x = 1\ny = '\xff'\n"])
def test_a_file_that_does_not_parse_is_an_error_only_if_it_is_imported(old, broken):
    assert list(old.copy({"src/__init__.py": "", "src/bad.py": broken}).files) == [
        "src/__init__.py"
    ]

    with pytest.raises(BridgeError, match=r"bad\.py:2: .* does not parse"):
        old.copy({"src/__init__.py": "def f():\n    from . import bad\n"})


def test_own_file_tells_the_project_from_libraries_inside_it(old, monkeypatch):
    old.copy({"src/__init__.py": "", "src/net.py": "", "env/pyvenv.cfg": "", "env/a/vendor.py": ""})
    monkeypatch.syspath_prepend(old.root / "env/a")

    assert own_file("src.net", old.root, None) == old.root / "src/net.py"
    for name in ("vendor", "src.missing", "torch.nn", "catalyst.dl", "builtins", "missing", ""):
        assert own_file(name, old.root, None) is None
    for name in ("bridge.errors", "json", "torch"):
        assert own_file(name, old.root.parents[-1], None) is None


def test_small_data_is_copied_and_the_rest_is_linked(old):
    data = ["a/beside.csv", "a/src/words.txt", "a/src/fonts/x", "rows.csv", "images/1.png", "other"]
    entry = "from pathlib import Path\nPath(__file__).parents[1] / 'beside.csv'\n"

    copied = old.copy(
        {"a/src/__init__.py": entry, "big.npy": LARGE, **dict.fromkeys(data, "1")},
        expdir="a/src",
        texts=["./rows.csv", "big.npy", "images/", "images/1.png", "missing.csv"],
    )

    assert list(copied.files) == [
        "a/beside.csv",
        "a/src/__init__.py",
        "a/src/words.txt",
        "rows.csv",
    ]
    assert copied.links == {it: old.root / it for it in ("a/src/fonts", "big.npy", "images")}


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("f'data/fold{k}.csv'", "data"),
        ("f'{ROOT}/data/fold1.csv'", "data/fold1.csv"),
        ("ROOT + '/data'", "data"),
        ("'data/fold' + k", "data"),
        ("glob('data/*.csv')", "data"),
        ("'part%d.csv' % k", "part1.csv"),
        ("HERE / '../part1.csv'", "part1.csv"),
    ],
)
def test_a_path_that_the_code_puts_together_is_found(old, expression, found):
    files = {"src/__init__.py": "", "src/a.py": expression, "data/fold1.csv": "", "part1.csv": ""}

    copied = old.copy(files)

    assert {*copied.files, *copied.links} == {"src/__init__.py", "src/a.py", found}


def test_no_link_leads_to_code_logs_or_the_root_and_no_path_leaves_the_project(old):
    files = ["src/__init__.py", "logs/one/checkpoints/best.pth", "../secret.txt", "env/pyvenv.cfg"]
    old.write(dict.fromkeys(files, ""))
    (old.root / "src/up").symlink_to(old.root)
    (old.root / "src/dangling").symlink_to("nowhere")
    texts = [".", "", "..", "src", "src/..", "../old", "../secret.txt", str(old.root), "env"]

    copied = old.copy({}, texts=[*texts, "logs", "logs/one/checkpoints", "x" * 300, "a\0b"])

    assert (list(copied.files), copied.links) == (["src/__init__.py"], {})


def test_a_named_folder_that_holds_code_gives_its_data_one_by_one(old):
    files = {"data/sets.py": "", "data/unused.py": "", "data/rows.csv": "", "data/images/1.png": ""}

    copied = old.copy(files, expdir=None, modules=["data.sets"], texts=["data"])

    assert (list(copied.files), list(copied.links)) == (
        ["data/rows.csv", "data/sets.py"],
        ["data/images"],
    )


def test_an_absolute_path_into_the_old_project_becomes_relative(old):
    text = "a = '{0}/x'\nb = (f'{0}/{{a}}' '/y')\nc = '/z' '{1}/x'\nd = '{1}2'\n"

    old.rewrites(text.format(old.root, old.root), text.format(".", old.root))


def test_libraries_are_the_installed_distributions_that_the_code_imports(old):
    text = "import os, yaml, bridge, own, not_installed\nfrom google.protobuf import message\n"
    text += "from catalyst.contrib.nn import Adam\nAdam"

    copied = old.copy({"src/__init__.py": "", "src/a.py": text, "own.py": ""})

    assert copied.libraries == ["protobuf", "PyYAML", "torch"]


def test_data_beside_a_folder_of_checkpoints_is_still_reachable(old):
    files = ["src/__init__.py", "input/checkpoints/start.pth", "input/images/1.png"]

    copied = old.copy(dict.fromkeys(files, ""), texts=[files[1], "input/images"])

    assert (list(copied.files), list(copied.links)) == ([files[1], files[0]], ["input/images"])
