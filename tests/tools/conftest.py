import pytest

from bridge import releases


@pytest.fixture(autouse=True)
def reference_releases(folder):
    """Each test starts in an empty folder, and may select a release for itself."""
    before = releases.installed()
    releases.select(None)
    yield
    releases.select(before)
