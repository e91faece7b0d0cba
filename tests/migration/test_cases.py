"""Parity configs and examples migrate and verify. `make migrations` runs all of them."""

import json
import re
import subprocess
import sys

import pytest

from tests.migration.cases import CASES, EXAMPLES, Case, python_of
from tests.parity import parity

IMPORT = r"^\s*(from|import) {}\b"
FREE = [
    "19.11.1/gan_phases",
    "19.11.1/key_value_components",
    "19.11.1/multi_criterion",
    "19.11.1/multi_stage",
    "19.11.1/runner_state",
    "19.11.1/schedulers_early_stop",
    "20.12/control_flow_periodic_loader",
    "20.12/multi_criterion_accumulation",
    "20.12/multi_stage",
    "20.12/transforms_and_samplers",
    "20.4.2/state_config_stages",
    "21.12/config_control_flow",
    "21.12/config_key_value",
    "21.12/config_plain_fit",
    "21.12/config_stages_reload",
    "22.4/config_merged",
]


def assert_is_clean(project):
    assert not re.search(IMPORT.format("catalyst"), python_of(project), re.M)
    for words in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *words, "--no-cache", str(project)]
        done = subprocess.run(ruff, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", [*FREE, *EXAMPLES])
def test_it_is_free_of_bridge_and_verifies(name, tmp_path, python):
    case = Case(name, tmp_path, python)
    assert "free of bridge" in case.migrate()
    assert_is_clean(case.out)
    assert not re.search(IMPORT.format("bridge"), python_of(case.out), re.M)
    assert "train the same" in case.verify("--traces", tmp_path / "traces")


@pytest.mark.parametrize("name", ["19.11.1/config_merging", "21.12/config_losses_clip_accumulate"])
def test_without_its_own_callbacks_a_case_needs_no_adapter(name, tmp_path, python):
    case = Case(name, tmp_path, python)
    case.drop_own_callbacks()
    assert "free of bridge" in case.migrate()
    # The callbacks' classes are still in the project's source, and keep their base class.
    assert not re.search(r"adapter|runner\b", (case.out / "lit/module.py").read_text())
    assert "train the same" in case.verify("--full", "--traces", tmp_path / "traces")


def test_a_hosted_project_names_the_line_and_records_what_catalyst_did(tmp_path, python):
    name = "20.12/event_order"
    case = Case(name, tmp_path, python)
    assert "keeps its Catalyst runner" in case.migrate()
    line = re.search(
        r"`Witness` looks for \| src/callbacks.py:(\d+)", (case.out / "MIGRATION.md").read_text()
    )
    source = (case.folder / "src/callbacks.py").read_text().splitlines()
    assert source[int(line[1]) - 1].startswith("class Witness(")
    case.run("main.py", cwd=case.out)
    recorded, got = (
        [json.loads(line) for line in file.read_text().splitlines()]
        for file in (CASES / name / "expected.jsonl", case.trace)
    )
    assert len(got) > 5
    assert parity.difference(recorded[: len(got)], got, name) is None
