"""A process that trains on request: `worker.py CONTESTANT`, with a line of JSON each way."""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks import contestants
from benchmarks.models import TASKS


def measure(contestant: str, task: str, steps: int, epochs: int, stages: int) -> dict[str, float]:
    """A GPU's time is the clock's. On a CPU it is that of all the process's threads."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    clock = time.process_time if device == "cpu" else time.perf_counter
    torch.manual_seed(0)
    parts: Any = TASKS[task].network(), TASKS[task].batches(steps), TASKS[task].batches(1)
    with tempfile.TemporaryDirectory() as logdir:
        job = contestants.Job(*parts, epochs=epochs, logdir=logdir, device=device)  # type: ignore[misc]
        start, began = clock(), time.perf_counter()
        for _ in range(stages):
            getattr(contestants, contestant)(job)
        if device == "cuda":
            torch.cuda.synchronize()
        figures = {"seconds": clock() - start, "clock": time.perf_counter() - began}
        files = [it.stat() for it in Path(logdir).rglob("*") if it.is_file()]
        figures["disk"] = sum({it.st_ino: it.st_size for it in files}.values()) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"megabytes": peak / 2 ** (20 if sys.platform == "darwin" else 10)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for request in sys.stdin:
        print(json.dumps(measure(sys.argv[1], **json.loads(request))), file=replies)
