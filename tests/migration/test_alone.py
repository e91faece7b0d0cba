"""A new project trains in an environment that has its requirements, and nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.migration.cases import EXAMPLES
from tests.migration.environments import environment_for

SCRIPT = """\
import torch
import yaml
from catalyst import dl, utils
from catalyst.contrib.nn import FocalLossMultiClass

x = torch.randn(16, 4)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.argmax(1)), 8)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), **yaml.safe_load("lr: 0.1"))
runner = dl.SupervisedRunner()
runner.train(
    model,
    FocalLossMultiClass(),
    optimizer,
    {"train": loader, "valid": loader},
    "logs",
    [dl.AccuracyCallback(num_classes=4), dl.ConfusionMatrixCallback(num_classes=4)],
)
utils.unpack_checkpoint(utils.load_checkpoint("logs/checkpoints/best.pth"), model)
"""


@pytest.fixture
def alone(folder, tmp_path_factory):
    def run(*words):
        python = environment_for(folder / "new/requirements.txt", tmp_path_factory.mktemp("venv"))
        variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}

        def start(*words):
            how = {"env": variables | {"OMP_NUM_THREADS": "1"}, "capture_output": True}
            return subprocess.run([python, *words], cwd=folder / "new", text=True, **how)

        for name in ("bridge", "catalyst", "libcst"):
            assert f"No module named '{name}'" in start("-c", f"import {name}").stderr
        done = start(*words)
        assert done.returncode == 0, done.stderr

    return run


def test_a_config_of_two_stages_with_own_callbacks(migrate, alone, folder):
    shutil.copytree(EXAMPLES["two_stages"][0], folder, dirs_exist_ok=True)
    migrate(["config.yml"])
    alone("main.py")
    assert Path("new/logs/finetune/checkpoints/best.ckpt").exists()


def test_a_script_with_copied_library_code(migrate, alone):
    Path("train.py").write_text(SCRIPT)
    migrate(["train.py", "--catalyst", "20.12", "--unchecked"])
    alone("train.py")
    assert Path("new/logs/checkpoints/best.pth").exists()
