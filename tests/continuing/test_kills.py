"""`kill -9` at seeded moments. `make stress` tries many more of them."""

import os
import random
import signal
from pathlib import Path

import pytest
import torch

from tests.continuing import runs

POINTS = int(os.environ.get("KILL_POINTS", 8))
# Each lies within the shortest run of its release: samples read, file operations, milliseconds.
REACH = {
    "19.11.1": {"sample": 590, "file": 500, "ms": 600},
    "20.12": {"sample": 660, "file": 580, "ms": 600},
    "21.12": {"sample": 440, "file": 400, "ms": 400},
    "22.04": {"sample": 190, "file": 100, "ms": 150},
}


@pytest.mark.parametrize("seed", range(POINTS))
def test_a_killed_run_goes_on_to_the_undisturbed_result(seed, bridge, undisturbed):
    dice, release = random.Random(seed), runs.RELEASES[seed % 4]
    kind = ("file", "sample", "file", "ms")[seed // 4 % 4]
    words = ["fit", *runs.write(release)]

    first = bridge(*words, stop=f"{kind}:{dice.randint(1, REACH[release][kind])}:SIGKILL")
    assert first.returncode == -signal.SIGKILL or kind == "ms", first.stderr
    assert_all_are_whole()
    # The second kill comes while the run catches up, or soon after.
    bridge(*words, "--continue", stop=f"file:{dice.randint(1, 60)}:SIGKILL")
    assert_all_are_whole()
    done = bridge(*words, "--continue")

    assert done.returncode == 0, done.stderr
    runs.assert_same(runs.outcome("logs"), runs.outcome(undisturbed(release)))


def assert_all_are_whole():
    for path in (*Path("logs").rglob("*.pth"), *Path("logs").rglob("*.ckpt")):
        assert torch.load(path, weights_only=True)
