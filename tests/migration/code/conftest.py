import os
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import bridge
from bridge import releases
from bridge.config import expdir as expdirs
from bridge.migration.code import copy_code
from bridge.settings import run_settings


class OldProject:
    """Files in the working folder, which `copy` imports as `fit` does before it copies them."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)

    def copy(self, files, release="20.12", expdir="src", detached=(), **arguments):
        self.write(files)
        bridge.install(release)
        package = expdir and expdirs.import_module(expdir)
        return copy_code(
            root=self.root,
            expdir=expdir and Path(expdir),
            release=releases.find(release),
            detached=[getattr(package, name) for name in detached],
            **{"modules": [], "texts": [], **arguments},
        )

    def rewrites(self, before, after, **arguments):
        """Asserts what becomes of a module of the expdir."""
        copied = self.copy({"src/__init__.py": "", "src/part.py": before}, **arguments)
        assert copied.files["src/part.py"].decode() == dedent(after).lstrip("\n")
        return copied


@pytest.fixture
def old(folder, monkeypatch):
    root = folder / "old"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.syspath_prepend(root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(expdirs._imported, "folder", None)
    monkeypatch.setattr(run_settings, "release", releases.installed())
    monkeypatch.setenv(releases.SPAWN_VARIABLE, os.environ.get(releases.SPAWN_VARIABLE, "20"))
    served = {name: it for name, it in sys.modules.items() if name.split(".")[0] == "catalyst"}
    yield OldProject(root)
    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        is_own = str(folder) in str(known.get("__file__") or known.get("__spec__"))
        if is_own or name.split(".")[0] == "catalyst":
            del sys.modules[name]
    sys.modules.update(served)
