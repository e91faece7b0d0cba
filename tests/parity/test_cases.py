import pytest

from tests.parity import parity

CASES = sorted(path.parent for path in (parity.HERE / "cases").rglob("case.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_case_gives_the_trace_that_catalyst_gave(case, python):
    parity.compare(case, real=False, run=python.run)


@pytest.mark.parametrize(
    ("recorded", "got"),
    [
        (1.0, 1.001),
        ([1, 2], [1, 2, 3]),
        ({"a": 1}, {"b": 1}),
        ({"a": [0.5]}, {"a": [0.6]}),
        (1, "1"),
    ],
)
def test_a_difference_is_found(recorded, got):
    assert parity.difference(recorded, got, "label")
