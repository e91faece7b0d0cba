"""`check` against what is known to run, and against the parts that a run itself uses."""

import json
import shutil
from pathlib import Path

import pytest

from bridge.checking.catalog import catalog_of
from bridge.checking.findings import Place
from bridge.compat.detection import detect_config, detect_scripts
from bridge.config.config import Config
from bridge.releases import REFERENCES

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "tests/parity/support"
CASES = sorted(it.parent for it in (ROOT / "tests/parity/cases").rglob("case.json"))
SHARED_PROJECTS = {"project20": "project20", "project21": "project21/files"}


@pytest.fixture(autouse=True)
def support_on_the_path(monkeypatch):
    """As it is when the cases run."""
    monkeypatch.syspath_prepend(SUPPORT)


def case_id(case):
    return f"{case.parent.name}/{case.name}"


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_no_parity_case_has_an_error(check, folder, case):
    spec = json.loads((case / "case.json").read_text())
    shutil.copytree(case, folder, dirs_exist_ok=True)
    assert check().errors == []

    modules = [it.split()[2] for it in spec["steps"] if it.split()[1] == "-m"]
    for name in SHARED_PROJECTS.keys() & modules:
        shutil.copytree(SUPPORT / SHARED_PROJECTS[name], folder, dirs_exist_ok=True)
    files = [Path(*it.split(".")).with_suffix(".py") for it in modules if "." in it]
    for package in {it.parent for it in files}:
        shutil.copytree(SUPPORT / package, folder / ".support" / package)
    paths = [".", *(Path(".support", it) for it in files)]
    assert check(release=spec.get("release"), paths=paths).errors == []


def test_the_examples_have_no_error(check, monkeypatch):
    monkeypatch.chdir(ROOT)
    outcome = check(paths=["configs"])
    assert outcome.errors == []
    assert sorted(outcome.releases) == ["19.11.1", "20.12", "21.12", "22.04"]


@pytest.mark.parametrize("name", ["config.yml", "train.py"])
def test_the_release_is_the_one_that_fit_and_run_detect(check, monkeypatch, name):
    cases = [it for it in CASES if (it / name).exists()]
    assert len(cases) > 15
    for case in cases:
        monkeypatch.chdir(case)
        is_script = name.endswith(".py")
        found = detect_scripts([Path(name)]) if is_script else detect_config(Config([name]))
        expected = [{"release": found.release.name, "reason": found.reason}]
        if "bridge" not in Path(name).read_text():
            assert check(paths=[name]).document["releases"] == expected, case


@pytest.mark.parametrize("release", REFERENCES.values(), ids=lambda it: it.name)
def test_no_name_recorded_from_a_real_release_is_unknown(release):
    catalog = catalog_of(release)
    paths = [f"{module}.{it}" for module in catalog.table.modules for it in catalog.names(module)]
    findings = filter(None, (catalog.check_path(it, Place("a.py")) for it in paths))
    assert [it.cause for it in findings if it.code == "unknown-name"] == []


def test_many_projects_in_one_folder_are_kept_apart(check):
    assert check(paths=[ROOT / "tests/parity/cases"]).errors == []
