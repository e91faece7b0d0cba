"""`failing_run.py GENERATION FAULT [PATTERN]`: a run whose writes fail from its second epoch on.

full      no file may grow past the size of a checkpoint's half
grown     the files that match are filled up to a limit that all others stay under
locked    what matches loses its write permission
killed    the process is killed in the middle of writing a checkpoint
"""

import ctypes
import os
import resource
import signal
import sys
from pathlib import Path

import torch

from bridge.stepwise import BasicPipeline, BasicTrainer
from tests.each_generation import callback, module, train
from tests.parts import training
from tests.stepwise.parts import make_pipeline

generation, fault, *pattern = sys.argv[1:]
BALLAST = 200_000


def give_up_roots_privileges():
    """Clears this thread's capabilities, after which permissions bind root too."""
    if os.geteuid() == 0:
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def strike():
    matches = list(Path("logs").glob(pattern[0])) if pattern else []
    assert matches or not pattern
    if fault == "locked":
        for path in matches:
            path.chmod(0o555)
        give_up_roots_privileges()
    elif fault == "grown":
        for path in matches:
            os.truncate(path, 2 * BALLAST - 1)
        limit_files(2 * BALLAST)
    else:
        limit_files(BALLAST // 2)
    if fault == "killed":
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))


def with_ballast(model):
    model.register_buffer("ballast", torch.zeros(BALLAST, dtype=torch.uint8))


class Struck(BasicPipeline):
    def checkpoint(self, save_path, step, val_metric=None):
        super().checkpoint(save_path, step, val_metric)
        strike()


if generation == "stepwise":
    pipeline = make_pipeline(Struck)
    with_ballast(pipeline._net)
    BasicTrainer(pipeline, "logs", ckpt_freq=2, patience=9).train(max_steps=4)
else:
    generation, given, actions = int(generation), training(), iter([lambda: None, strike])
    with_ballast(given["model"])
    callbacks = [callback(generation, on_epoch_start=lambda _: next(actions)())]
    if generation == 20:
        callbacks.append(module(20, "callbacks").CSVLogger())
    options = {}
    if generation > 20:
        options["loggers"] = {"board": module(generation).TensorboardLogger("logs/board")}
    train(generation, given, num_epochs=2, logdir="logs", callbacks=callbacks, **options)
