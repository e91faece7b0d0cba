"""Libraries that are missing or do not import, and whether a run would get to them."""

import inspect
import sys
from importlib import import_module

import pytest

from bridge.checking.catalog import catalog_of
from bridge.compat.detection.code import RUNNER_METHODS
from bridge.releases import RELEASES
from bridge.releases.names import LeftOut
from tests.projects import CONFIG, SOURCE

HEAD = "from catalyst import dl\n"
UNET = "from catalyst.contrib.models.cv import ResnetUnet\n"


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.fixture
def without_torchvision(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)


def test_an_installed_library_that_does_not_import_is_named_with_its_error(check, site):
    (site / "any-1.0.dist-info").mkdir()
    libraries = {
        "old": "from collections import Mapping\nimport catalyst",
        "mismatched": "def register(): raise RuntimeError('no such operator')\nregister()",
        "needy": "import not_here",
        "crashing": "import os\nos._exit(9)",
    }
    for name, text in libraries.items():
        (site / f"{name}.py").write_text(text)
    outcome = check({"a.py": HEAD + "".join(f"import {name}\n" for name in libraries)}, "22.04")
    assert outcome.brief == [f"a.py:{line} error dependency" for line in (3, 4, 5)]
    mismatched, needy, crashing = outcome.findings
    assert "RuntimeError: no such operator" in mismatched["cause"]
    assert "provides `not_here`" in needy["fix"] and "status 9" in crashing["cause"]


def test_loose_code_on_the_path_is_imported_only_for_a_cause(check, site):
    (site / "sound.py").write_text(f"open({str(site / 'ran')!r}, 'w')")
    (site / "needy.py").write_text("import not_here")
    assert check({"a.py": "import sound\nimport needy"}, paths=["a.py"]).brief == [
        "a.py:2 error dependency"
    ]
    assert not (site / "ran").exists()


def test_names_that_a_library_hides_or_deletes_are_missed(check, site):
    (site / "moved.py").write_text("import warnings\ndel warnings\n_kept = 1")
    code = "import moved\nfrom moved import _kept\nfrom moved import _gone\nmoved.warnings"
    assert check({"a.py": code}).brief == [f"a.py:{line} error unknown-name" for line in (3, 4)]


@pytest.mark.usefixtures("without_torchvision")
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ResnetUnet()", "2 error"),
        ("class Mine(ResnetUnet): ...\nMine()", "3 error"),
        ("if input():\n    ResnetUnet()", "3 warning"),
    ],
)
def test_a_resnet_needs_torchvision(check, code, expected):
    outcome = check({"a.py": UNET + code}, "20.12")
    assert outcome.brief == [f"a.py:{expected} dependency"]
    assert "`torchvision`" in outcome.findings[0]["cause"]


@pytest.mark.usefixtures("without_torchvision")
@pytest.mark.parametrize(("model", "faults"), [("ResnetUnet", 1), ("Unet", 0)])
def test_only_a_resnet_in_a_config_needs_torchvision(check, model, faults):
    files = {"c.yml": CONFIG.replace("Net", model), "src/__init__.py": SOURCE}
    assert check(files, "20.12").brief == ["c.yml:2 error dependency"] * faults


def test_a_call_from_another_file_or_a_config_makes_an_import_certain(check):
    source = SOURCE.replace("        self.name = name", "        parts.build()")
    files = {
        "c.yml": CONFIG,
        "src/__init__.py": source + "from . import parts",
        "src/parts.py": "def build():\n    import not_here",
    }
    assert check(files, "20.12").brief == ["src/parts.py:2 error dependency"]


def test_code_that_no_run_reaches_gives_warnings(check):
    files = {
        "train.py": HEAD + "import parts",
        "parts.py": "def main():\n    import not_here\nif __name__ == '__main__':\n    main()",
        "explore.py": "import numpy as np\nnp.in1d(1, 1)",
    }
    expected = ["explore.py:2 warning dependency", "parts.py:2 warning dependency"]
    assert check(files, "20.12").brief == expected


def test_an_imported_module_that_does_not_parse_is_an_error(check):
    files = {"a.py": HEAD + "import old", "old.py": "print 'a'"}
    assert check(files, "20.12").brief == ["old.py:1 error unreadable"]


def test_a_file_or_a_clone_of_a_librarys_name_does_not_hide_its_absence(check, folder, monkeypatch):
    (folder / "cloned").mkdir()
    (folder / "cloned/setup.py").touch()
    (folder / "project").mkdir()
    monkeypatch.chdir(folder / "project")
    files = {
        "a.py": HEAD + "import cloned\nimport loggers.tracker",
        "loggers/__init__.py": "",
        "loggers/tracker.py": "import tracker",
    }
    expected = ["a.py:2 error dependency", "loggers/tracker.py:1 error dependency"]
    assert check(files, "20.12").brief == expected


def test_a_folder_that_the_code_puts_on_the_path_is_searched(check, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    (far / "helper.py").touch()
    code = f"{HEAD}import sys\nsys.path.append({str(far)!r})\nimport helper"
    assert check({"a.py": code}, "20.12").brief == []


def required(signature):
    return {key for key, one in signature.parameters.items() if one.default is one.empty}


@pytest.mark.parametrize("release", RELEASES[::4], ids=lambda release: release.name)
def test_what_check_requires_of_a_call_is_required_by_a_run(release):
    catalog, served = catalog_of(release), []
    for name, origins in catalog.definitions.items():
        entries = (catalog.table.serve(origin, release) for origin in origins)
        for entry in (entry for entry in entries if not isinstance(entry, LeftOut)):
            value = getattr(import_module(entry.module), entry.attribute)
            served.append((name, value))
            if name in ("Runner", "SupervisedRunner"):
                served += [(f".{key}", getattr(value, key, None)) for key in RUNNER_METHODS]
    lenient = set()
    for name, function in served:
        if callable(function) and (recorded := catalog.signatures(name)):
            signature = inspect.signature(function)
            optional = signature.parameters.keys() - required(signature)
            if name == ".predict_loader":  # 20.x defaults it only because it follows `model`
                optional -= {"loader"}
            passes_on = "*" in str(signature).replace("*, ", "")
            if optional.intersection(*map(required, recorded)) and not passes_on:
                lenient.add(name)
    assert lenient == set()
