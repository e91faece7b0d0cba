from pathlib import Path

import pytest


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
