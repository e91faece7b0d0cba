"""No rank outlives a run that is terminated, wherever it hangs."""

import fcntl
import signal
import time
from pathlib import Path

import pytest

from tests.scaling.test_ranks import TWO, run

HANGING = """
import fcntl, multiprocessing, os, signal, sys, threading, time
from catalyst import dl
from torch import distributed as dist
from bridge.runtime.coordination import processes
from tests.parts import training

processes._SECONDS_OF_GRACE = 1
signal.alarm(100)  # if the test fails
rank, (where, target, name) = os.environ["RANK"], sys.argv[1:]
alive = open(f"alive_{rank}", "w")
fcntl.flock(alive, fcntl.LOCK_EX)

def hang(runner):
    groups = [dist.new_group(), dist.new_group()]
    dist.barrier()
    if rank == target:
        threading.Timer(0.3, os.kill, [os.getpid(), getattr(signal, name)]).start()
    if where == "collective":
        dist.barrier(groups[int(rank)])  # each waits for the other
    time.sleep(100)

def end_a_worker(runner):
    if runner.batch_step == 1:
        worker = multiprocessing.get_context("fork").Process(target=signal.pause)
        worker.start()
        time.sleep(0.3)
        worker.terminate()
        time.sleep(1.5)
        worker.kill()

callback = dl.Callback(0)
callback.on_batch_end = {"script": id, "worker": end_a_worker}.get(where, hang)
dl.SupervisedRunner().train(**training(), callbacks=[callback])
if where == "script":
    hang(None)
"""


def run_hanging(python, folder, *words):
    Path("hanging.py").write_text(HANGING)
    return run(
        python, folder, "-m", "bridge", "run", "--catalyst", "22", *TWO, "hanging.py", *words
    )


def has_ended(rank):
    """A process holds its lock as long as it runs."""
    with open(f"alive_{rank}") as lock:
        for _ in range(400):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
            else:
                return True
    return False


@pytest.mark.parametrize(
    ("where", "rank", "name", "statuses"),
    [
        ("collective", "0", "SIGTERM", {143}),
        ("collective", "1", "SIGTERM", {143, 1}),  # 1 if rank 0 sees the broken connection first
        ("script", "0", "SIGTERM", {-signal.SIGTERM, 143}),
        ("batch", "0", "SIGKILL", {-signal.SIGKILL}),
    ],
)
def test_all_ranks_end(python, folder, where, rank, name, statuses):
    done = run_hanging(python, folder, where, rank, name)
    assert done.returncode in statuses, done.stderr
    assert has_ended(0) and has_ended(1)


def test_ending_a_forked_worker_does_not_end_the_run(python, folder):
    done = run_hanging(python, folder, "worker", "", "")
    assert done.returncode == 0, done.stderr
