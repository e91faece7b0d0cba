"""What `trace`, `quantize` and `swa` share: they read the checkpoints of a finished run."""

import argparse
import contextlib
from pathlib import Path

from bridge.errors import UsageError, suggest
from bridge.programs.flags import Flag, switch
from bridge.programs.outputs import refuse_overwriting
from bridge.runtime.checkpoints import trust

TRUST_FLAG = switch(trust.FLAG, "load checkpoints that hold any object, which runs their code")


def export_flags(spans: str = "-") -> tuple[Flag, ...]:
    return (
        Flag("--checkpoint -c", "its name in LOGDIR/checkpoints", spans, default="best"),
        Flag("--out-dir", "the folder to write to", spans, type=Path),
        Flag("--out-model", "or the file to write", spans, type=Path),
        TRUST_FLAG,
    )


def trusting(args: argparse.Namespace) -> contextlib.AbstractContextManager[object]:
    return trust.trusting_checkpoints(vars(args).get("trust_checkpoints"))


def check_run(logdir: Path, checkpoint: str, output: Path) -> None:
    """The folder must hold a config's run with this checkpoint, and the output spare the run."""
    config, folder = Path(logdir, "configs", "_config.json"), Path(logdir, "checkpoints")
    if not config.is_file():
        fix = "name the logdir of a `catalyst-dl run`"
        raise UsageError("there is no configs/_config.json here", where=logdir, fix=fix)
    if not (wanted := folder / f"{checkpoint}.pth").is_file():
        fix = suggest(checkpoint, (path.stem for path in folder.glob("*.pth")))
        raise UsageError(f"there is no checkpoint `{checkpoint}`", where=folder, fix=fix)
    refuse_overwriting([config, wanted], [output])
