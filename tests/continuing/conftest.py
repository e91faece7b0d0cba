import contextlib
import functools
import os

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
    """What the project of a release leaves when nothing stops it."""

    @functools.cache
    def outcome(release):
        with inside(tmp_path_factory.mktemp("undisturbed")):
            done = runs.bridge(python, "fit", *runs.write(release))
            assert done.returncode == 0, done.stderr
            return runs.outcome("logs")

    return outcome


@pytest.fixture
def bridge(python, folder):
    return functools.partial(runs.bridge, python)
