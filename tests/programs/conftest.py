import importlib
import shlex
import sys

import pytest

import bridge


@pytest.fixture
def program(folder, restore_release, monkeypatch, capsys):
    """Runs a command line as a release's console script does. Gives the status and all output."""

    def run(release, line):
        bridge.install(release)
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        status = 0
        try:
            importlib.import_module(f"{sys.argv[0].replace('-', '.')}.__main__").main()
        except SystemExit as ending:
            status = ending.code
        return status, "".join(capsys.readouterr())

    return run
