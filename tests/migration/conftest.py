import sys

import pytest


@pytest.fixture
def main(python, folder):
    """Runs the new project's `main.py` in its folder."""
    return lambda *words: python.run([sys.executable, "main.py", *words], folder / "new")
