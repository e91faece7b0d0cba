"""The examples of `configs/` train on GPUs: on pretend ones, and on real ones if there are any."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.gpu import device_log
from tests.gpu.environment import with_gpus

CONFIGS = Path(__file__).parents[2] / "configs"
EXAMPLES = sorted(it.parent.name for it in CONFIGS.glob("*/config.yml"))
DIGITS = ["-m", "bridge", "fit", "configs/digits/config.yml"]


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def train(request, python, folder):
    """Runs `python WORDS...` where it sees so many GPUs."""
    shutil.copytree(CONFIGS, "configs")

    def run(gpus, *words):
        is_real = request.param == "real"
        env = with_gpus(0 if is_real else gpus, log="devices.jsonl")
        if is_real:
            if torch.cuda.device_count() < gpus:
                pytest.skip(f"needs {gpus} CUDA device(s)")
            visible = env.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
            env["CUDA_VISIBLE_DEVICES"] = ",".join(visible[:gpus])
        done = python.run([sys.executable, *words], folder, env, warm_child=not is_real)
        assert done.returncode == 0, done.stderr

    return run


def devices(event):
    return device_log.read("devices.jsonl", event)


def accuracy_on_digits():
    best = torch.load("logs/digits/checkpoints/best.pth", map_location="cpu")
    return best["valid_metrics"]["accuracy01"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_trains_on_one_gpu(train, example):
    train(1, "-m", "bridge", "fit", f"configs/{example}/config.yml")
    assert devices("step") == [["cuda:0"]]


def test_the_step_based_example_trains_on_one_gpu(train):
    train(1, "configs/stepwise/train.py", "--accelerator", "cuda", "--max-steps", "100")
    assert devices("step") == [["cuda:0"]]


def test_digits_trains_on_two_gpus_in_one_process_by_default(train):
    train(2, *DIGITS)
    assert devices("forward") == [["cuda:0", "cuda:1"]]
    assert devices("step") == [["cuda:0"]]
    assert accuracy_on_digits() >= 90


def test_digits_trains_on_two_ranks_if_asked(train):
    train(2, *DIGITS, "--trainer.devices", "2")
    assert devices("forward") == devices("step") == [["cuda:0"], ["cuda:1"]]
    assert accuracy_on_digits() >= 90
