"""Real processes on the CPU."""

import os
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from tests.stepwise.parts import curve, make_pipeline, plain_loop, saved_steps

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


def test_two_ranks_train_as_one_with_twice_the_batch_and_decide_alike(python, folder):
    done = python.run([sys.executable, ROOT / "tests/stepwise/on_ranks.py"], folder, ENVIRONMENT)
    assert done.returncode == 0, done.stderr

    for name in ("full", "bf16", "own"):
        assert_close(torch.load(f"{name}_0.pt"), torch.load(f"{name}_1.pt"), rtol=0, atol=0)
        assert not Path(f"{name}_1").exists()
    weights, losses = plain_loop(make_pipeline(size=16, random=False), 7, 3)
    assert_close(torch.load("full_0.pt"), weights)
    assert list(curve("loss_toy", "full_0").values()) == pytest.approx(losses, rel=1e-5)
    assert_close(torch.load("bf16_0.pt"), weights, rtol=0, atol=0.01)
    assert not torch.allclose(torch.load("bf16_0.pt")["0.weight"], weights["0.weight"])
    assert saved_steps("full_0") == saved_steps("bf16_0") == [3, 6, 7]
    assert saved_steps("own_0") == [3, 6, 9]
    assert set(curve("reward_toy", "own_0").values()) == {0.5}
    assert "draws its own data" in done.stderr
    assert "drifted" not in done.stderr


def test_the_example_learns(python, folder):
    script = ROOT / "configs/stepwise/train.py"
    done = python.run([sys.executable, script, "--max-steps", "100"], folder, ENVIRONMENT)

    assert done.returncode == 0, done.stderr
    assert curve("val_loss_digits", "logs/stepwise")[100] < 0.7
