"""`bridge check`: what a project will meet, before anything runs."""

import argparse
from pathlib import Path

from bridge import releases

SUMMARY = "say what would stop or change a project's run, without running it"


def main(words: list[str]) -> int:
    """Returns the exit status: 1 if there are errors."""
    from bridge.checking.project import check  # the other commands need none of it

    flags = _parser().parse_intermixed_args(words)
    release = None if flags.catalyst is None else releases.find(flags.catalyst)
    report = check(flags.paths, release)
    print(report.as_json() if flags.json else report.as_text())
    return 1 if report.count("error") else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bridge check",
        description="Read configs, Python files and notebooks, and report by file and line what "
        "would stop or change a run. Exits with 1 if there are errors.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    parser.add_argument(
        "--catalyst", metavar="RELEASE", help="such as 20.12; by default it is detected"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser
