from pathlib import Path

import pytest

from tests.verification.scripts import write_scripts


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The legacy project's folder, with room beside it."""
    (tmp_path / "old").mkdir()
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path / "old")
    return Path.cwd()


@pytest.fixture
def verify(command, tmp_path_factory):
    def run(configs, migrated, *words, release="19.11"):
        options = "--catalyst", release, "--traces", str(tmp_path_factory.mktemp("traces"))
        return command("verify", *configs, *options, "--against", migrated, *words)

    return run


@pytest.fixture
def verify_scripts(verify):
    def run(script, port, *words, release="22.04"):
        write_scripts(script, port)
        return verify(["train.py"], "../new", *words, release=release)

    return run
