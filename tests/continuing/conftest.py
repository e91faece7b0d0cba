import contextlib
import functools
import os
from pathlib import Path

import pytest

from tests.continuing import runs


@contextlib.contextmanager
def inside(folder):
    outer = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(outer)


@pytest.fixture(scope="session")
def undisturbed(python, tmp_path_factory):
    """The log folder of a release's project, when nothing has stopped it."""

    @functools.cache
    def logdir(release):
        with inside(tmp_path_factory.mktemp("undisturbed")):
            done = runs.bridge(python, "fit", *runs.write(release))
            assert done.returncode == 0, done.stderr
            return Path("logs").absolute()

    return logdir


@pytest.fixture
def bridge(python, folder):
    return functools.partial(runs.bridge, python)
