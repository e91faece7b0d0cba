"""What `fit` and `run` do around the training: keep its state, and end properly on a signal."""

import argparse
import contextlib
import shlex
import signal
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
def as_a_run(continues: bool, settings: Mapping[str, Any], is_config: bool) -> Iterator[Run]:
    with (
        keeping_state(continues, settings, is_config) as run,
        signals.hearing_signals(lambda: _advice(run)),
    ):
        try:
            yield run
        except BaseException as error:
            # Ctrl-C also reaches loaders' workers and other ranks, whose end may come first.
            is_its_effect = isinstance(error, KeyboardInterrupt) or signals.has_cut_a_stage()
            if signals.received() == signal.SIGINT and is_its_effect:
                raise KeyboardInterrupt(_advice(run)) from error
            if isinstance(error, signals.Terminated) and signals.received() is None:
                signals.announce_termination()  # the script has a handler of its own
            raise
        if signals.has_cut_a_stage():
            raise KeyboardInterrupt(_advice(run))


def _advice(run: Run) -> str:
    if run.logdir is None:
        return ""
    flags = f"{FLAG} --logdir {shlex.quote(run.logdir)}" if run.is_dated else FLAG
    return f"To go on from the last finished epoch, repeat the command with {flags}"
