"""Every example and every parity case that starts with `fit` migrates and verifies."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.migration.cases import CASES, Case, names_of_cases, python_of
from tests.parity import parity

ROOT = Path(__file__).parents[2]
FIT_CASES = names_of_cases(lambda steps: steps[0].startswith("fit"))
IMPORT = r"^\s*(from|import) {}\b"


def assert_is_clean(project):
    assert not re.search(IMPORT.format("catalyst"), python_of(project), re.M)
    for words in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *words, "--no-cache", str(project)]
        done = subprocess.run(ruff, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", FIT_CASES)
def test_a_parity_case_migrates_and_verifies(name, tmp_path, python):
    case = Case(name, tmp_path, python)
    case.migrate()
    assert_is_clean(case.out)
    assert "train the same" in case.verify("--traces", tmp_path / "traces")


@pytest.mark.parametrize(
    ("example", "is_free"),
    [("ctc", False), ("digits", True), ("digits_20", False), ("stages", True), ("targets", True)],
)
def test_an_example_migrates_and_verifies(example, is_free, tmp_path, python):
    config, out = f"configs/{example}/config.yml", str(tmp_path / "new")
    traces = ["--traces", str(tmp_path / "traces")]
    shutil.copytree(ROOT / "configs", tmp_path / "old/configs")
    for words in (["migrate", config, "--out", out], ["verify", config, "--against", out, *traces]):
        done = python.run([sys.executable, "-m", "bridge", *words], tmp_path / "old")
        assert done.returncode == 0, done.stdout + done.stderr
    assert_is_clean(out)
    assert bool(re.search(IMPORT.format("bridge"), python_of(out), re.M)) != is_free


@pytest.mark.parametrize(
    "name",
    [
        "19.11.1/config_merging",
        "19.11.1/layerwise_params",
        "19.11.1/schedulers_early_stop",
        "20.12/config_basics",
        "20.12/onecycle_cli_overrides",
        "21.12/config_cli_overrides",
        "21.12/config_losses_clip_accumulate",
    ],
)
def test_without_its_own_callbacks_a_case_is_plain_lightning(name, tmp_path, python):
    case = Case(name, tmp_path, python)
    case.drop_own_callbacks()
    assert "a plain Lightning project" in case.migrate()
    assert "train the same" in case.verify("--full", "--traces", tmp_path / "traces")


@pytest.mark.parametrize(
    "name",
    [
        "19.11.1/multi_stage",
        "20.12/event_order",
        "21.12/config_stages_reload",
        "22.4/config_merged",
    ],
)
def test_hosted_callbacks_record_what_they_did_in_catalyst(name, tmp_path, python):
    case = Case(name, tmp_path, python)
    case.migrate()
    case.run("main.py", cwd=case.out)
    recorded, got = (
        [json.loads(line) for line in file.read_text().splitlines()]
        for file in (CASES / name / "expected.jsonl", case.trace)
    )
    assert len(got) > 5
    assert parity.difference(recorded[: len(got)], got, name) is None
