"""Keys, first weights, outputs, gradients and the generator's state, against real Catalyst's."""

import json

import pytest

import bridge
from tests.vision import zoo
from tests.vision.record import EXPECTED

RECORDED = json.loads(EXPECTED.read_text())
PAIRS = [(release, case) for release, cases in zoo.CASES_OF_RELEASE.items() for case in cases]


@pytest.mark.parametrize(("release", "case"), PAIRS)
def test_a_model_is_that_of_its_release(release, case, request, restore_release):
    if case not in zoo.PLAIN:
        request.getfixturevalue("pretrained")
    bridge.install(release)

    found = zoo.summary(release, case)

    # The first weights are drawn in float32, whose last digit depends on the CPU.
    expected = RECORDED[f"{release} {case}"]
    assert found == {
        key: pytest.approx(it, rel=1e-4, abs=1e-5) if isinstance(it, float | list) else it
        for key, it in expected.items()
    }
