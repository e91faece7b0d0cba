"""Catalyst's programs against what the real ones wrote."""

from pathlib import Path

import pytest

from tests.parity import parity

CASES = sorted(path.parent for path in Path(__file__).with_name("cases").rglob("case.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_a_program_writes_what_catalysts_wrote(case, python):
    parity.compare(case, real=False, run=python.run)
