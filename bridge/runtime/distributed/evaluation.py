"""Lets a script run an evaluation-only stage on just some of the ranks."""

import contextlib
import traceback
from collections.abc import Iterator

import torch
from lightning.pytorch.utilities.seed import isolate_rng

from bridge.runtime.coordination import sync_points
from bridge.runtime.stage import Stage
from bridge.settings import run_settings


@contextlib.contextmanager
def alone_unless_joined(stage: Stage) -> Iterator[None]:
    """Run the stage as a single process, unless all ranks start it from the same line.

    Then they run it together, since each may bring its own rows.
    """
    may_run_alone = sync_points.is_connected() and not stage.trains
    if may_run_alone and sync_points.exchange_if_joined(f"evaluates in {_calling_line()}") is None:
        restoring_rng = isolate_rng(torch.cuda.is_initialized())
        with run_settings.using(is_apart_from_ranks=True), restoring_rng:
            yield
    else:
        yield


def _calling_line() -> str:
    for frame, line in traceback.walk_stack(None):
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in ("bridge", "contextlib", "torch"):
            return f"`{frame.f_code.co_name}` at line {line}"
    return "a command"
