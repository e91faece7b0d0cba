"""Configs of `tune` and `--hydra`. Those that are changed here run in `tests/programs`."""

import shutil
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
SMALL = "model:\n  _target_: programs.parts.Net\n  hidden: 8\n"


@pytest.fixture
def check_case(check, folder, monkeypatch):
    monkeypatch.syspath_prepend(TESTS / "parity/support")

    def run(case, old="", new=""):
        shutil.copytree(TESTS / "programs/cases" / case, folder, dirs_exist_ok=True)
        (config,) = folder.rglob("config.y*ml")
        assert old in config.read_text()
        config.write_text(config.read_text().replace(old, new))
        return check(paths=[config.relative_to(folder)])

    return run


@pytest.mark.parametrize("case", ["20.12/tune", "21.12/tune", "20.12/hydra", "21.12/hydra"])
def test_a_config_that_runs_has_no_error(check_case, case):
    outcome = check_case(case)
    assert outcome.errors == [] and outcome.releases == [case[:5]]
    assert not any("seed" in finding["cause"] for finding in outcome.findings)


@pytest.mark.parametrize(
    ("case", "old", "new", "line", "fix"),
    [
        ("20.12/hydra", "CriterionCallback", "CriterionCalback", 30, "`CriterionCallback`"),
        ("20.12/hydra", ", step_size: 1", "", 28, "add `step_size`"),
        ("21.12/hydra", "catalyst.dl.CriterionCallback", "CriterionCallback", 23, "import path"),
        ("21.12/hydra", "${rate}", "${rat}", 20, "define it"),
        ("21.12/tune", "log=True)", "log=True", 21, "trial.suggest_int"),
        ("21.12/tune", "RandomSampler", "RandomSamplr", 4, "`RandomSampler`"),
    ],
)
def test_a_fault_is_reported_with_its_line_and_fix(check_case, case, old, new, line, fix):
    (error,) = check_case(case, old, new).errors
    assert error["line"] == line and fix in error["fix"]


def test_a_group_of_hydra_may_hold_what_the_config_lacks(check_case):
    grouped = "defaults: [{model: small}]\nwidth: ${model.hidden}\n"
    assert check_case("21.12/hydra", SMALL, grouped).errors == []
