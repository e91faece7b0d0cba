"""A free project has what bridge did for the libraries that have moved, and no more."""

from pathlib import Path

import pytest

from tests.migration.test_advice import TRAIN, write_script
from tests.migration.test_builtins import write_staged
from tests.migration.test_own_code import edit

HELPERS = {"albumentations_seed.py", "library_aliases.py", "scheduler_verbose.py"}
TOOLBELT = """\
import albumentations, numpy as np, torch

noise = albumentations.GaussNoise(p=1)


def augmented(point):
    image = point.sigmoid().numpy().reshape(np.int(2), 2, 1)
    return torch.tensor(noise(image=image)["image"]).flatten()


class Halving(torch.optim.lr_scheduler.StepLR):
    def __init__(self, optimizer):
        super().__init__(optimizer, 1, 0.5)
        assert not self.verbose
"""


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("libraries") / "site-packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return folder


def helpers_in(folder):
    return HELPERS & {file.name for file in Path(folder).iterdir()}


def test_a_library_needs_them_in_a_worker_and_the_project_does_not(site, migrate, verify):
    def change(config):
        config["stages"]["data_params"] |= {"num_workers": 1, "rows": 8}
        config["stages"]["state_params"]["num_epochs"] = 1
        config["stages"]["first"]["scheduler_params"] = {"scheduler": "Halving"}

    (site / "toolbelt.py").write_text(TOOLBELT)
    code = "import toolbelt\nregistry.Scheduler(toolbelt.Halving)\n"
    words = write_staged("20.12", {"schedule": {"callback": "SchedulerCallback"}}, code, change)
    edit("src/parts.py", "import random\n", "import random\nimport toolbelt\n")
    edit("src/parts.py", "self.points[index] + jitter", "toolbelt.augmented(self.points[index])")

    assert "free of bridge" in migrate(words).stdout

    done = verify(words)
    assert done.returncode == 0, done.stdout + done.stderr
    assert helpers_in("new") == HELPERS
    assert "albumentations" in Path("new/requirements.txt").read_text().split()
    notes = Path("new/MIGRATION.md").read_text()
    written = [*HELPERS, *(f"lit/{file.name}" for file in Path("new/lit").glob("[a-z]*.py"))]
    assert [name for name in written if f"`{name}`" not in notes] == []


SCHEDULERS = """\
import transformers
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

unused = StepLR(optimizer, verbose=True, step_size=2), StepLR(optimizer, 2, verbose=True)
scheduler = ReduceLROnPlateau(
    optimizer,
    patience=2,  # epochs
    verbose=True
)
TRAIN, scheduler=scheduler)
dl.SupervisedRunner().infer(model, {"infer": loaders["valid"]})
"""


def test_verbose_is_taken_out_and_an_old_library_keeps_its_version(site, migrate):
    (site / "transformers.py").touch()
    (record := site / "transformers-4.30.2.dist-info").mkdir()
    (record / "METADATA").write_text("Name: transformers\nVersion: 4.30.2\n")
    (record / "RECORD").write_text("transformers.py,,\n")
    write_script(SCHEDULERS.replace("TRAIN", TRAIN), [])

    assert "free of bridge" in migrate(["train.py"], "--unchecked").stdout

    code = Path("new/train.py").read_text()
    assert "unused = StepLR(optimizer, step_size=2), StepLR(optimizer, 2)\n" in code
    assert "    patience=2,  # epochs\n" in code and "verbose=True" not in code
    assert not helpers_in("new")
    required = Path("new/requirements.txt").read_text().split()
    assert "transformers==4.30.2" in required and "transformers" not in required
