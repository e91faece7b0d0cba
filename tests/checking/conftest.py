import json
import textwrap
from pathlib import Path

import pytest

from bridge.cli import main


class Outcome:
    def __init__(self, status, document):
        self.status, self.document, self.findings = status, document, document["findings"]
        self.releases = [it["release"] for it in document["releases"]]
        self.errors = [it for it in self.findings if it["severity"] == "error"]
        self.brief = [
            f"{it['file']}:{it['line']} {it['severity']} {it['code']}" for it in self.findings
        ]


@pytest.fixture
def check(folder, capsys):
    """Writes files into the working folder, and runs `bridge check --json` on it or on `paths`."""

    def run(files=(), release=None, paths=(".",)):
        for name, text in dict(files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            content = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            Path(name).write_bytes(content)
        named = ["--catalyst", release] if release else []
        status = main(["check", *map(str, paths), "--json", *named])
        return Outcome(status, json.loads(capsys.readouterr().out))

    return run
