"""What `catalyst-dl tune` and `catalyst-tune` share: a study's trials, one after another."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any

from bridge.cli.fit import Request
from bridge.cli.options import under_trainer_options
from bridge.config.config import Config
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.programs.flags import Flag, switch
from bridge.programs.training import under_options

FLAGS = (
    Flag("--n-trials", "how many trials to run; by default, until --timeout or Ctrl-C", type=int),
    Flag("--timeout", "start no trial after this many seconds", type=int),
    Flag("--n-jobs", "accepted, but trials run one after another", type=int, default=1),
    switch("--gc-after-trial", "collect garbage after each trial", default=False),
    switch("--show-progress-bar", "show the study's progress", default=False),
)
_OPTIONS = ("n_trials", "timeout", "gc_after_trial", "show_progress_bar")
_SHARE_A_STUDY = "start the command once for each GPU, with one storage and `load_if_exists: true`"


def check_request(request: Request) -> None:
    """Refuse what a study cannot do, before it is created."""
    if request.continues:
        fix = "to add trials to a study, give it a storage, a name and `load_if_exists: true`"
        raise UnsupportedError("--continue is for one run, not for a study", fix=fix)
    # Each rank repeats the command, and would train on the suggestions of its own study.
    counts = (value for name, value in request.trainer if name in ("devices", "num_nodes"))
    is_many = (len(count) > 1 if isinstance(count, list) else count != 1 for count in counts)
    if any(is_many) or int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UnsupportedError("a trial cannot run on several ranks", fix=_SHARE_A_STUDY)


def optimize(
    study: Any, request: Request, given: Mapping[str, Any], score: Callable[[Any, Config], Any]
) -> None:
    """`score` trains a trial on its own copy of the config."""
    if given.get("n_jobs") not in (None, 1):
        notify(
            "the trials run one after another: threads would share the random generators. "
            f"To run them side by side, {_SHARE_A_STUDY}"
        )
    options = {name: given[name] for name in _OPTIONS if given.get(name) is not None}

    def objective(trial: Any) -> Any:
        with under_trainer_options(copy.deepcopy(request.trainer)):
            return score(trial, copy.deepcopy(request.config))

    with under_options(request.compiles, request.trusts_checkpoints):
        study.optimize(objective, **options)
