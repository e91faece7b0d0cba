"""A migrated project takes CUDA if there is any, else the CPU, and a Mac's GPU only if asked."""

import sys
from pathlib import Path

import pytest

from tests.gpu import device_log
from tests.gpu.environment import with_gpus
from tests.migration import projects

MAIN_ON_A_MAC = """
import runpy, sys

import torch
from lightning import fabric, pytorch

torch.cuda.is_available = lambda: False
fabric.accelerators.MPSAccelerator.is_available = staticmethod(lambda: True)
pytorch.accelerators.MPSAccelerator.setup_device = lambda _, it: sys.exit(f"Lightning took {it}")
runpy.run_path("main.py", run_name="__main__")
"""


@pytest.fixture(params=["plain", "hosted"])
def run(request, migrate, python, folder):
    """Migrates a project, and runs `python WORDS...` in the new one."""

    def change(config):
        if request.param == "hosted":
            config["stages"]["callbacks_params"]["check"] = {"callback": "CheckRunCallback"}

    output = migrate(projects.write("20.12", change)).stdout
    assert ("keeps its Catalyst runner" in output) == (request.param == "hosted")
    Path("new/on_a_mac.py").write_text(MAIN_ON_A_MAC)
    return lambda *words, gpus=0: python.run(
        [sys.executable, *words], folder / "new", with_gpus(gpus, log="devices.jsonl")
    )


def test_a_macs_gpu_is_used_only_if_asked_for(run):
    done = run("on_a_mac.py")
    assert done.returncode == 0, done.stderr
    assert device_log.read("devices.jsonl", "step") == [["cpu"]]

    first = min(Path("new/stages").iterdir()).resolve()
    asked = run("on_a_mac.py", "fit", "--config", str(first), "--trainer.accelerator", "mps")
    assert "Lightning took mps:0" in asked.stderr


def test_cuda_is_used_if_there_is_any(run):
    done = run("main.py", gpus=1)
    assert done.returncode == 0, done.stderr
    assert device_log.read("devices.jsonl", "step") == [["cuda:0"]]
