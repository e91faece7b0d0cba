import sys

import pytest


@pytest.fixture
def main(python, folder):
    """Runs the new project's `main.py` in its folder."""
    return lambda *words: python.run([sys.executable, "main.py", *words], folder / "new")


@pytest.fixture
def migrate(command):
    def run(words, *more, out="new"):
        done = command("migrate", *words, *more, "--out", out)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def verify(command):
    return lambda words, *more: command(
        "verify", *words, "--against", "new", "--traces", "traces", *more
    )
