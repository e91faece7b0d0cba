import pytest

from bridge import releases


@pytest.fixture(autouse=True)
def release(folder, monkeypatch):
    """20.12 is in force, until the test calls this with another."""

    def choose(name):
        monkeypatch.setattr(releases, "_installed", releases.find(name))

    choose("20.12")
    return choose
