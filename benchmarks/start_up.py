"""Prints the seconds from having torch and Lightning to having a runner: `start_up.py RELEASE`."""

import sys
import time

import lightning  # noqa: F401
import torch  # noqa: F401

start = time.perf_counter()

import bridge  # noqa: E402

bridge.install(sys.argv[1])

from catalyst import dl  # noqa: E402

dl.SupervisedRunner(), dl.AccuracyCallback, dl.CheckpointCallback
print(time.perf_counter() - start)
