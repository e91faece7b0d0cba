"""What a command tells the stages that it runs.

A user's script stands between the command and its runners, so these cannot be arguments. There is
one set for the process, not for a thread, since a script may train in a thread of its own.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

FIRST_FOLDER = os.getcwd()
"""Where the command began, and so where other ranks repeat it."""

FIRST_ENVIRONMENT, FIRST_MOMENT = dict(os.environ), time.monotonic()


@dataclass(slots=True)
class RunSettings:
    """The defaults are those of a script that runs without a command."""

    release: Any = None
    """The `Release` that `import catalyst` gives."""

    refusal_of_runners: Exception | None = None
    """Raised as a runner is imported, if the release is no guess only for a project without one."""

    make_trainer_options: Callable[[], Mapping[str, Any]] = dict
    """Called for each Trainer, since callbacks with a state cannot serve two."""

    supply_trainer: Callable[[Any], tuple[Any, Any]] | None = None
    """Given a stage, returns its Trainer and its module, in place of bridge's own."""

    take_stage: Callable[[Any], None] | None = None
    """Is given each stage in place of any Trainer."""

    make_call: Callable[[Any, Any, Any], Any] | None = None
    """Makes each call of a config, given the factory, its arguments and its keywords."""

    compiles: bool = False
    reports_unused_parameters: bool = False
    """For a command whose `--check` does not reach the runner."""

    asks_for_ranks: bool = False
    """Inside `distributed_cmd_run`."""

    is_apart_from_ranks: bool = False
    """This rank counts as a single process."""

    printed_notices: set[str] | None = None
    """None if notices are Python warnings."""

    credentials: Any = None
    """The `Secrets` of the environment and the command line, which no record may show."""

    continuation: Any = None
    """The `Run` that keeps the state for `--continue`."""

    saves_progress: bool = True
    """False for a run in a scratch folder, which nobody can continue."""

    before_file_change: Callable[[str, bool], None] | None = None
    """Is told of each file that is about to change, and whether it only grows."""

    scaler: Any = None
    """The loss scaler of the stage under way, for Catalyst's checkpoint functions."""

    @property
    def trainer_options(self) -> dict[str, Any]:
        return dict(self.make_trainer_options())

    @contextlib.contextmanager
    def using(self, **changes: Any) -> Iterator[None]:
        """Change some settings for the length of a block."""
        earlier = {name: getattr(self, name) for name in changes}
        try:
            for name, value in changes.items():
                setattr(self, name, value)
            yield
        finally:
            for name, value in earlier.items():
                setattr(self, name, value)


run_settings = RunSettings()


def trainer_options(
    make: Callable[[], Mapping[str, Any]],
) -> contextlib.AbstractContextManager[None]:
    """Lay more options over those in force."""
    outer = run_settings.make_trainer_options
    return run_settings.using(make_trainer_options=lambda: {**outer(), **make()})
