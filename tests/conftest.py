import gc
import os
import sys
import tempfile

import pytest

from tests.processes import WarmPython

MEMORY = "/dev/shm"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer one


def pytest_configure():
    """Runs sync every checkpoint, so temporary files go to memory if it has room for them."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    space = os.statvfs(MEMORY)
    if space.f_bavail * space.f_frsize > 2**31 and not space.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def pytest_collection_finish():
    import torch  # not at the top, or the process that only hands out tests would import it too

    torch.set_num_threads(1)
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
def restore_release():
    """For a test that installs one."""
    from bridge import releases
    from bridge.compat import hook

    before = releases.installed()
    yield
    hook.install(before or releases.REFERENCES[19])


@pytest.fixture
def command(python, folder):
    """Runs `python -m bridge WORDS...` in the working folder."""
    return lambda *words, **how: python.run([sys.executable, "-m", "bridge", *words], folder, **how)
