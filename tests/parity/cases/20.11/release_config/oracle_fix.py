"""Keeps a stage from overwriting the event files of one that began within the same second."""

import time

from catalyst.dl import TensorboardLogger

on_stage_end = TensorboardLogger.on_stage_end


def end_and_wait(self, runner):
    on_stage_end(self, runner)
    time.sleep(1.1)


TensorboardLogger.on_stage_end = end_and_wait
