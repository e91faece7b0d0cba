"""What `fit` and `run` do around the training: keep its state, and end properly on a signal."""

import argparse
import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.runtime import signals
from bridge.runtime.continuing.run import FLAG, Run, keeping_state


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="run the models through torch.compile; checkpoints keep their keys",
    )
    parser.add_argument(
        FLAG,
        dest="continues",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="go on from the last finished epoch of the run in the logdir, if there is one",
    )


@contextlib.contextmanager
def as_a_run(continues: bool, settings: Mapping[str, Any], needs_logdir: bool) -> Iterator[None]:
    with keeping_state(continues, settings, needs_logdir) as run, signals.hearing_signals():
        try:
            yield
        except BaseException as error:
            number = signal.SIGTERM if isinstance(error, signals.Terminated) else signals.received()
            is_its_effect = isinstance(error, KeyboardInterrupt | signals.Terminated)
            # The signal also reaches loaders' workers and other ranks, whose end may come first.
            if number is None or not (is_its_effect or signals.has_cut_a_stage()):
                raise
            raise _ending(number, run) from error
        if signals.has_cut_a_stage():
            raise _ending(signals.received(), run)


def _ending(number: int | None, run: Run) -> BaseException:
    advice = ""
    if run.logdir is not None:
        flags = f"{FLAG} --logdir {shlex.quote(run.logdir)}" if run.is_dated else FLAG
        advice = f"To go on from the last finished epoch, repeat the command with {flags}"
    if number == signal.SIGINT:
        return KeyboardInterrupt(advice)
    if os.environ.get("LOCAL_RANK", "0") == "0":
        print(f"bridge: terminated. {advice}".strip(), file=sys.stderr, flush=True)
    return signals.Terminated()
