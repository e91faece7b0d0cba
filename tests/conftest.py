import gc
import sys

import pytest
import torch

from tests.processes import WarmPython

torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks torch, Lightning and every test


@pytest.fixture(scope="session")
def python():
    warm = WarmPython()
    yield warm
    warm.close()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder. What a run adds to the path is taken off again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def command(python, folder):
    """Runs `python -m bridge WORDS...` in the working folder."""
    return lambda *words: python.run([sys.executable, "-m", "bridge", *words], folder)
