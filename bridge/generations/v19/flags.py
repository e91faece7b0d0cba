"""What the flags of `fit` mean in a 19.x release, and which it lacks."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge import releases
from bridge.errors import ConfigError
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.runtime.continuing.run import finds_checkpoint

_IN_EVERY_RELEASE = {
    *("expdir", "logdir", "baselogdir", "resume", "seed", "num_epochs", "batch_size"),
    *("num_workers", "verbose", "check", "deterministic", "benchmark"),
}


def refuse_foreign(flags: Mapping[str, Any]) -> None:
    for name in sorted(flags.keys() - _IN_EVERY_RELEASE - set(quirks().later_flags)):
        raise ConfigError(
            f"Catalyst {releases.current(19).name} has no --{name.replace('_', '-')}",
            fix="leave the flag out, or name a later release with --catalyst",
        )


def apply_autoresume(args: dict[str, Any]) -> None:
    """Resume from the logdir's `best` or `last` checkpoint, once there is one."""
    if args.get("autoresume") is None or args.get("resume") is not None:
        return
    if "autoresume" not in quirks().later_flags:
        notify("this Catalyst does not read `autoresume`; it came in 20.02.2")
    elif args.get("logdir") is None:
        notify("`autoresume` needs a `logdir`, so the run starts afresh")
    else:
        path = Path(args["logdir"], "checkpoints", f"{args['autoresume']}_full.pth")
        if finds_checkpoint(args["logdir"], path):
            args["resume"] = str(path)


def pass_on_devices(config: dict[str, Any], args: argparse.Namespace) -> None:
    """`process_components` decides on these, as on the rest of `distributed_params`."""
    known = (name for name in ("apex", "distributed") if name in quirks().later_flags)
    if given := {name: vars(args)[name] for name in known if name in vars(args)}:
        config["distributed_params"] = {**(config.get("distributed_params") or {}), **given}


def explain_resume() -> None:
    if not quirks().resumes_inside_stage:
        notify(
            "as in Catalyst, `resume` is loaded at the start of every stage, by its "
            "CheckpointCallback if it has one; each then runs all of its epochs, and first logs "
            "the configured rate"
        )
