import pytest

from tests.scenarios import TWO, outcomes_of


@pytest.fixture(scope="module")
def outcomes(request, python, tmp_path_factory):
    """What each of two CPU ranks got from the test module's `SCENARIOS`."""
    return outcomes_of(request.module, python, tmp_path_factory.mktemp("ranks"), TWO)
