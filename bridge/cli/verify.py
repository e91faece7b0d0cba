"""`bridge verify`: run a legacy project and its migration, and compare how they train."""

import argparse
import importlib.util
import shlex
import tempfile
from pathlib import Path

from bridge.cli import fit
from bridge.cli.options import Parser, take_value
from bridge.config.config import Config
from bridge.config.overrides import parse_override
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.verification.projects import LEGACY, RunnableProject, migrated_project, settings_in
from bridge.verification.scripts.projects import SUFFIXES, script_projects

SUMMARY = "show that a migrated project trains as the legacy one does"


def main(words: list[str]) -> int:
    """Returns 0 if the two train the same, and 1 if they do not."""
    parser = _parser()
    own, others = _split(words)
    is_script = any(word.lower().endswith(SUFFIXES) and word[0] != "-" for word in others)
    legacy, migrated = (_scripts if is_script else _configs)(others, own, parser)
    if own.traces and Path(own.traces).is_file():
        parser.error(f"--traces names the file `{own.traces}`, not a folder")
    flags = parser.parse_known_intermixed_args(fit.split_words(others, parser)[0])[0]
    with trusting_checkpoints(flags.trust_checkpoints):  # the migrated side takes no such flag
        return _verify(legacy, migrated, own.full, own.traces)


def _configs(
    words: list[str], own: argparse.Namespace, parser: Parser
) -> tuple[RunnableProject, RunnableProject]:
    legacy = legacy_project(words, parser)
    if own.arguments:
        parser.error("arguments after `--` are for a script; a config takes the flags of `fit`")
    migrated = migrated_project(_against(own, parser))
    if importlib.util.find_spec("jsonargparse") is None:
        raise BridgeError(
            "a migrated project runs on LightningCLI, which needs jsonargparse[signatures]",
            fix="install the extra `migrate`: pip install 'catalyst-lightning-bridge[migrate]'",
        )
    return legacy, migrated


def _scripts(
    words: list[str], own: argparse.Namespace, parser: Parser
) -> tuple[RunnableProject, RunnableProject]:
    scripts: list[Path] = []
    options: list[str] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word.partition("=")[0] == "--catalyst" or word.startswith("--trainer."):
            options += take_value(word, rest)
        elif word in ("--trust-checkpoints", "--no-trust-checkpoints"):
            options.append(word)
        elif word in ("-h", "--help"):
            parser.parse_args([word])
        elif scripts or not word.lower().endswith(SUFFIXES):
            parser.error(f"`{word}` is no option of `verify`: the script's own follow `--`")
        else:
            scripts.append(Path(word))
    if not scripts:
        parser.error("no script is given")
    return script_projects(scripts[0], _against(own, parser), options, own.arguments)


def _against(own: argparse.Namespace, parser: Parser) -> Path:
    if not own.against:
        parser.error("--against is not given")
    return Path(own.against)


def _verify(
    legacy: RunnableProject, migrated: RunnableProject, full: bool, traces: str | None
) -> int:
    from bridge.verification import report
    from bridge.verification.verifying import verify

    result, old, new = verify(legacy, migrated, full)
    print(f"\n{report.table(result)}\n")
    for note in dict.fromkeys(result.notes):
        print(f"note: {note}")
    print(report.verdict(result))
    folder = Path(traces or tempfile.mkdtemp(prefix="bridge-verify-"))
    report.write_boards(folder, old, new)
    print(f"Both traces: tensorboard --logdir {shlex.quote(str(folder))}")
    return int(result.first_failed is not None)


def _split(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our own options, and the words for `fit` or `run` exactly as they were given."""
    own = argparse.Namespace(against=None, traces=None, full=False, arguments=[])
    others, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word == "--":
            own.arguments, rest = rest, []
        elif word == "--full":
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
        parser.error("no config is given, and no script")
    config = Config(paths)
    typed = [parse_override(word) for word in overrides if ":" in word]
    given = [
        config.data,
        flags,
        dict(trainer),
        *({override.path[-1]: override.value} for override in typed),
    ]
    command = ["-m", "bridge", "fit", *words, "--trainer.devices=1", "--trainer.num_nodes=1"]
    return RunnableProject(LEGACY, Path.cwd(), command, config.paths, list(settings_in(given)))


def _parser() -> Parser:
    parser = Parser(
        "verify",
        usage="CONFIG... [the flags of fit] --against DIR [--full] [--traces DIR]\n"
        "       %(prog)s (SCRIPT | NOTEBOOK) --against DIR [--full] [--traces DIR] [-- ARG...]",
        description="Run a Catalyst project and its migration in scratch folders, and compare "
        "their weights, losses, learning rates and metrics. Give the configs and flags that "
        "`migrate` got, or the script. Its port is the file of the same name in DIR, and both get "
        "the arguments after `--`.",
    )
    fit.add_flags(parser)
    parser.add_argument("--against", metavar="DIR", help="the migrated project")
    parser.add_argument("--full", action="store_true", help="run every batch of every epoch")
    parser.add_argument(
        "--traces", metavar="DIR", help="for the two TensorBoard runs; by default a temporary one"
    )
    return parser
