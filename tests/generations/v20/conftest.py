import pytest

from bridge import releases
from bridge.settings import run_settings


@pytest.fixture(autouse=True)
def release(folder, monkeypatch):
    """20.12 is in force, until the test calls this with another."""

    def choose(name):
        monkeypatch.setattr(run_settings, "release", releases.find(name))

    choose("20.12")
    return choose
