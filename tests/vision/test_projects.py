"""Config projects with a vision model, through `check`, `fit`, `migrate` and `verify`."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from tests.vision import projects
from tests.vision.record import EXPECTED


@pytest.fixture(params=projects.PROJECTS)
def project(request, folder):
    if request.param != "plain":
        request.getfixturevalue("pretrained")
    projects.write(request.param, folder)
    return request.param


def passes(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_passes_check_and_trains_as_on_catalyst(project, command, folder):
    assert "left-out" not in passes(command("check", "."))

    passes(command("fit", "config.yml"))

    expected = json.loads(EXPECTED.read_text())[project]
    assert projects.outcome(folder) == pytest.approx(expected, rel=1e-4)


def test_it_migrates_to_a_project_without_bridge(project, command):
    passes(command("migrate", "config.yml", "--out", "new"))

    code = "\n".join(it.read_text() for it in Path("new").rglob("*.py"))
    assert not re.search(r"(from|import) (bridge|catalyst)", code)
    requirements = Path("new/requirements.txt").read_text()
    assert "bridge" not in requirements
    assert ("torchvision" in requirements) == (project != "plain")
    passes(command("verify", "config.yml", "--against", "new"))


@pytest.mark.parametrize(
    ("release", "file", "text"),
    [
        ("20.12", "config.yml", "model_params: {model: ResnetUnet}\nstages: {one: {}}\n"),
        ("21.10", "config.yml", "model: {_target_: ResnetPSPnet}\nstages: {one: {}}\n"),
        ("22.4", "train.py", "from catalyst.contrib import models; models.ResnetEncoder()\n"),
    ],
)
def test_check_names_the_extra_only_if_torchvision_is_missing(command, release, file, text):
    Path(file).write_text(text)

    printed = command("check", file, "--catalyst", release).stdout

    assert ("[vision]" in printed) == (importlib.util.find_spec("torchvision") is None), printed
