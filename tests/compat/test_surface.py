import inspect

import pytest

from bridge import releases
from tests.compat import gaps


@pytest.mark.parametrize("generation", releases.GENERATIONS)
def test_every_gap_to_a_real_release_is_listed_with_its_reason(generation):
    found, accepted = gaps.gaps(generation), gaps.accepted(generation)
    assert {name: gap for name, gap in found.items() if name not in accepted} == {}
    assert accepted.keys() - found.keys() == set(), "these are closed, so take them off the list"


@pytest.mark.parametrize(
    ("real", "ours"),
    [
        ("a, b=1", lambda a, b=2: None),
        ("a, b=1", lambda a: None),
        ("a=1, b=1", lambda b=1, a=1: None),
        ("a", lambda a, b: None),
    ],
)
def test_a_differing_signature_is_a_gap(real, ours):
    assert gaps.shortfall(real, inspect.signature(ours).parameters)
