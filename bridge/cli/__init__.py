"""The command line. Importing it does not import torch, so `--help` answers at once."""

import argparse
import contextlib
import sys
from collections.abc import Sequence

from bridge.cli import check, disable, enable, fit, migrate, run, verify
from bridge.cli.children import hiding_enabled_release
from bridge.cli.tracebacks import report
from bridge.compat.choosing import naming_for_one_project
from bridge.errors import BridgeError
from bridge.notices import printing_notices
from bridge.version import __version__

_COMMANDS = {
    "enable": enable,
    "disable": disable,
    "fit": fit,
    "run": run,
    "check": check,
    "migrate": migrate,
    "verify": verify,
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 for a failed run or check, 2 for a wrong command or config."""
    words = list(sys.argv[1:] if argv is None else argv)
    command = _COMMANDS[_parser().parse_args(words[:1]).command]
    runs_a_port = command in (migrate, verify)
    try:
        with (
            printing_notices(),
            naming_for_one_project(),
            hiding_enabled_release() if runs_a_port else contextlib.nullcontext(),
        ):
            status = command.main(words[1:])
    except BridgeError as error:
        return report(error)
    except KeyboardInterrupt as interrupt:
        print(f"bridge: interrupted. {interrupt}".strip(), file=sys.stderr)
        return _INTERRUPTED
    return status if command in (check, verify) else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bridge",
        description="Run Catalyst projects unchanged on PyTorch Lightning.",
        epilog="`bridge COMMAND --help` tells more.",
    )
    parser.add_argument("--version", action="version", version=f"bridge {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        commands.add_parser(name, help=command.SUMMARY)
    return parser
