"""A full disk, a locked folder and `kill -9`, in real processes. See `failing_run.py`."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
import torch

from bridge.base.files import replacing
from bridge.compat.v22 import utils
from bridge.errors import StorageError
from tests.each_generation import checkpoint_file, every_generation, train
from tests.parts import training

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
HERE = Path(__file__).parent
EVENTS = "**/events.*"
FAULTS = [
    *((it, "full", None, r"checkpoints/\S+\.pth") for it in (19, 20, 21, 22)),
    *((it, "locked", "checkpoints", r"checkpoints/\S+\.pth") for it in (19, 20, 21, 22)),
    *((it, "grown", EVENTS, r"events\.out\S+") for it in (19, 20, 21, 22, "stepwise")),
    *((it, "grown", "log.txt", r"log\.txt") for it in (19, 20)),
    *((it, "grown", "**/*.csv", r"\.csv") for it in (20, 21, 22)),
    ("stepwise", "full", None, r"ckpt/ckpt-\S+"),
    ("stepwise", "locked", "ckpt", r"ckpt/ckpt-\S+"),
]


@pytest.fixture
def failing_run(python, folder):
    def run(*words):
        command = ["-m", "bridge", "run", "--catalyst", release_of(words[0])]
        command += [HERE / "failing_run.py", *map(str, filter(None, words))]
        environment = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
        return python.run([sys.executable, *command], folder, environment)

    return run


def release_of(generation):
    return {19: "19.11.1", "stepwise": "22"}.get(generation, str(generation))


def saved_files():
    return [*Path("logs").glob("checkpoints/*.pth"), *Path("logs").glob("ckpt/*ckpt*")]


def assert_earlier_checkpoints_are_whole(generation):
    assert [torch.load(path) for path in saved_files()]
    if generation != "stepwise":
        assert all(checkpoint_file(generation, it).exists() for it in ("best", "last"))


@pytest.mark.parametrize(("generation", "fault", "pattern", "named"), FAULTS)
def test_a_failed_write_ends_the_run_and_names_the_path(
    failing_run, generation, fault, pattern, named
):
    done = failing_run(generation, fault, pattern)
    reason = "Permission denied" if fault == "locked" else "File too large"
    assert re.search(rf"bridge: error: \S*{named}: cannot be written: {reason}", done.stderr), (
        done.stderr
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert_earlier_checkpoints_are_whole(generation)
    assert not list(Path("logs").rglob("*.partial"))
    if fault == "grown":  # no half of a row was added
        assert {path.stat().st_size for path in Path("logs").glob(pattern)} == {399_999}


@pytest.mark.parametrize("generation", [19, 20, 21, 22, "stepwise"])
def test_a_kill_leaves_whole_files_and_the_next_save_tidies_up(failing_run, generation):
    assert failing_run(generation, "killed").returncode == -signal.SIGKILL
    assert_earlier_checkpoints_are_whole(generation)
    leftover, *_ = Path("logs").rglob(".*")  # one for each name of the checkpoint
    utils.save_checkpoint({}, leftover.with_name("next.pth"))
    assert not list(Path("logs").rglob(".*"))


def test_a_file_that_is_being_written_is_no_leftover(folder):
    with replacing("slow.bin") as stream:
        stream.write(b"whole")
        utils.save_checkpoint({}, "quick.pth")
    assert Path("slow.bin").read_bytes() == b"whole"


@every_generation
def test_a_blocked_metrics_file_is_named(generation, folder):
    name = "model.storage.json" if generation == 22 else "_metrics.json"
    Path("logs/checkpoints", name).mkdir(parents=True)
    with pytest.raises(StorageError, match=f"{name}: cannot be written"):
        train(generation, training(), logdir="logs")


@every_generation
def test_a_logdir_that_cannot_be_made_is_named(generation, folder):
    Path("file").touch()
    with pytest.raises(StorageError, match=r"file/logs\S*: cannot be written"):
        train(generation, training(), logdir="file/logs")


@every_generation
def test_a_file_is_on_disk_before_its_name_and_before_the_pruning(generation, folder, monkeypatch):
    calls = []

    def watch(name, describe):
        original = getattr(os, name)

        def watched(*args, **kwargs):
            calls.append((name, describe(*args)))
            return original(*args, **kwargs)

        monkeypatch.setattr(os, name, watched)

    watch("fsync", lambda it: os.path.basename(os.readlink(f"/proc/self/fd/{it}")))
    watch("replace", lambda old, new: (Path(old).name, Path(new).name))
    watch("unlink", lambda path: Path(path).name)
    train(generation, training(), num_epochs=2, logdir="logs")
    renames = {it[1]: index for index, (name, it) in enumerate(calls) if name == "replace"}
    for index in renames.values():
        assert calls[index - 1] == ("fsync", calls[index][1][0])
    old, new = (f"model.000{n}.pth" if generation == 22 else f"train.{n}.pth" for n in (1, 2))
    if sys.version_info >= (3, 11):  # before, `Path.unlink` had bound the function at import
        assert ("fsync", "checkpoints") in calls[renames[new] : calls.index(("unlink", old))]
