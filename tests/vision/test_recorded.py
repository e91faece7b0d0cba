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

    expected = dict(RECORDED[f"{release} {case}"])
    # Only the first weights are in float32.
    assert found.pop("weights") == pytest.approx(expected.pop("weights"), rel=1e-4, abs=1e-4)
    assert found == {
        key: pytest.approx(it, rel=1e-7, abs=1e-9) if isinstance(it, list) else it
        for key, it in expected.items()
    }
