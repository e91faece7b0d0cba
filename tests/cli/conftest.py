import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
INHERITED = ("BRIDGE_", "PYTHONPATH", "PIP_", "UV_")


class Environment:
    """A virtual environment without pip, which borrows the libraries of this one."""

    def __init__(self, root, paths):
        venv.create(root, symlinks=True)
        self.root, self.bin = root, root / "bin"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
        libraries = [Path(torch.__file__).parents[1], *site.getsitepackages()]
        (self.site / "borrowed.pth").write_text("\n".join(map(str, [*paths, *libraries])))

    def start(self, program, *words, **variables):
        kept = {name: text for name, text in os.environ.items() if not name.startswith(INHERITED)}
        offline = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        env = kept | offline | {"OMP_NUM_THREADS": "1"} | variables
        return subprocess.run([self.bin / program, *words], env=env, text=True, capture_output=True)

    def python(self, *words, **variables):
        return self.start("python", *words, **variables)

    def bridge(self, *words):
        return self.python("-m", "bridge", *words)

    def enable(self, *words):
        done = self.bridge("enable", *words)
        assert done.returncode == 0, done.stderr
        return done

    def files(self):
        return sorted(path for path in self.root.rglob("*"))


@pytest.fixture
def make_environment(tmp_path_factory, folder):
    (folder / ".git").mkdir()

    def make(name="venv", paths=(ROOT,)):
        return Environment(tmp_path_factory.mktemp("environment") / name, paths)

    return make


@pytest.fixture
def environment(make_environment):
    return make_environment()


@pytest.fixture
def warm_inside(environment, python, folder):
    """Starts a warm Python that sees what is enabled in `environment`."""

    def start(*words, **variables):
        kept = {name: text for name, text in os.environ.items() if not name.startswith(INHERITED)}
        env = kept | {"PYTHONPATH": str(environment.site)} | variables
        return python.run([sys.executable, *words], folder, env)

    return start
