"""Writes `expected.json` from the real releases: `python -m tests.vision.record`.

It needs torchvision, so run it in the environment that `make test-vision` makes.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from tests.vision import projects, zoo

EXPECTED = Path(__file__).with_name("expected.json")
ORACLE = Path(__file__).parents[1] / "parity" / "oracle" / "catalyst"


def on_real(release, *words, cwd=None):
    env = os.environ | {"PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    command = [ORACLE, release, *words]
    return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE).stdout


def record(scratch):
    os.environ["TORCH_HOME"] = scratch
    zoo.write_pretrained(scratch)
    for release in zoo.CASES_OF_RELEASE:
        printed = on_real(release, "-m", "tests.vision.record", release)
        yield from json.loads(printed.splitlines()[-1]).items()
    for name in projects.PROJECTS:
        folder = tempfile.mkdtemp(dir=scratch)
        projects.write(name, folder)
        on_real(projects.RELEASE, "-m", "catalyst.dl", "run", "--config", "config.yml", cwd=folder)
        yield name, projects.outcome(folder)


if __name__ == "__main__" and sys.argv[1:]:
    torch.hub.download_url_to_file = zoo.no_download
    release = sys.argv[1]
    cases = zoo.CASES_OF_RELEASE[release]
    print(json.dumps({f"{release} {case}": zoo.summary(release, case) for case in cases}))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record(scratch)]
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
