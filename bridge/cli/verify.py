"""`bridge verify`: run a legacy project and its migration, and compare how they train."""

import argparse
import importlib.util
import math
import shlex
import tempfile
from pathlib import Path

from bridge.cli import fit
from bridge.cli.options import Parser, take_value
from bridge.config.config import Config
from bridge.config.overrides import parse_override
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.verification.projects import RunnableProject, migrated_project, settings_in

SUMMARY = "show that a migrated project trains as the legacy one does"

_EPOCHS, _BATCHES = 3, 4


def main(words: list[str]) -> int:
    """Returns 0 if the two train the same, and 1 if they do not."""
    parser = _parser()
    own, for_fit = _split(words)
    legacy = legacy_project(for_fit, parser)
    if not own.against:
        parser.error("--against is not given")
    migrated = migrated_project(Path(own.against))
    if importlib.util.find_spec("jsonargparse") is None:
        raise BridgeError(
            "a migrated project runs on LightningCLI, which needs jsonargparse[signatures]",
            fix="install the extra `migrate`: pip install 'catalyst-lightning-bridge[migrate]'",
        )
    if own.traces and Path(own.traces).is_file():
        parser.error(f"--traces names the file `{own.traces}`, not a folder")
    flags = parser.parse_known_intermixed_args(fit.split_words(for_fit, parser)[0])[0]
    with trusting_checkpoints(flags.trust_checkpoints):  # the migrated side takes no such flag
        return _verify(legacy, migrated, own.full, own.traces)


def _verify(
    legacy: RunnableProject, migrated: RunnableProject, full: bool, traces: str | None
) -> int:
    from bridge.verification import comparison, report, running
    from bridge.verification.rehearsal import scenarios
    from bridge.verification.rehearsal.comparison import add_rehearsal
    from bridge.verification.scratch.processes import FailedRunError
    from bridge.verification.trace import Extent

    # Lightning steps at an epoch's end, even in the middle of accumulating.
    period = math.lcm(legacy.accumulation(), migrated.accumulation())
    batches = math.ceil(_BATCHES / period) * period
    extent = None if full else Extent(_EPOCHS, batches, batches)
    part = f"up to {extent.epochs} epochs of {extent.batches} batches" if extent else "all"
    print(f"Running both projects: {part} of each stage.", flush=True)
    old, new = running.run_both(legacy, migrated, extent)
    result = comparison.compare(old, new)
    if not any(check.count for check in result.checks):
        raise FailedRunError("nothing was compared: neither project ran a model on a batch")
    rehearsals = [] if result.first_failed else scenarios.plan_rehearsals(old, new, not full)
    rehearsed = Extent(scenarios.count_epochs(old), 2 * period, batches)
    for number, rehearsal in enumerate(rehearsals, 1):
        print(
            f"Rehearsing all epochs on scripted scores: {number} of {len(rehearsals)}.", flush=True
        )
        add_rehearsal(result, rehearsal, *running.run_both(legacy, migrated, rehearsed, rehearsal))
        if result.first_failed:
            break
    print(f"\n{report.table(result)}\n")
    for note in dict.fromkeys(result.notes):
        print(f"note: {note}")
    print(report.verdict(result))
    folder = Path(traces or tempfile.mkdtemp(prefix="bridge-verify-"))
    report.write_boards(folder, old, new)
    print(f"Both traces: tensorboard --logdir {shlex.quote(str(folder))}")
    return int(result.first_failed is not None)


def _split(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our own options, and the words for `fit` exactly as they were given."""
    own, others, rest = argparse.Namespace(against=None, traces=None, full=False), [], list(words)
    while rest:
        word = rest.pop(0)
        if word == "--full":
            own.full = True
        elif word.partition("=")[0] in ("--against", "--traces"):
            name, value = take_value(word, rest)
            setattr(own, name.removeprefix("--"), value)
        else:
            others.append(word)
    return own, others


def legacy_project(words: list[str], parser: Parser) -> RunnableProject:
    ours, overrides, trainer = fit.split_words(words, parser)
    parsed, unknown = parser.parse_known_intermixed_args(ours)
    flags = vars(parsed)
    if shortened := flags.keys() & {"against", "traces", "full"}:
        parser.error(f"write --{shortened.pop()} in full")
    if unknown and "--full" in parser.flags:  # Catalyst 22 would ignore it if it is misspelt
        parser.error(f"unknown flag `{unknown[0]}`")
    paths = [*flags.pop("paths", ()), *flags.pop("configs", ())]
    if not paths:
        parser.error("no config is given")
    config = Config(paths)
    typed = [parse_override(word) for word in overrides if ":" in word]
    given = [
        config.data,
        flags,
        dict(trainer),
        *({override.path[-1]: override.value} for override in typed),
    ]
    command = ["-m", "bridge", "fit", *words, "--trainer.devices=1", "--trainer.num_nodes=1"]
    return RunnableProject("legacy", Path.cwd(), command, config.paths, list(settings_in(given)))


def _parser() -> Parser:
    parser = Parser(
        "verify",
        usage="CONFIG... [the flags of fit] --against DIR [--full] [--traces DIR]",
        description="Run a Catalyst project and its migration in scratch folders, and compare "
        "their weights, losses, learning rates and metrics. Give the configs and flags that "
        "`migrate` got.",
    )
    fit.add_flags(parser)
    parser.add_argument("--against", metavar="DIR", help="the migrated project")
    parser.add_argument("--full", action="store_true", help="run every batch of every epoch")
    parser.add_argument(
        "--traces", metavar="DIR", help="for the two TensorBoard runs; by default a temporary one"
    )
    return parser
