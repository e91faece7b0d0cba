"""Migrates every parity config and example, verifies those that come out free, and counts them.

python -m tests.migration.sweep [--keep DIR] [PATTERN...]
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from tests.migration.cases import EXAMPLES, FIT_CASES, Case
from tests.processes import WarmPython


def verdict(name, folder, python):
    case = Case(name, folder, python)
    try:
        summary = case.migrate()
        if "free of bridge" not in summary:
            return "hosted: " + re.search(r"for: (.*)", summary)[1]
        case.verify("--traces", folder / "traces")
    except AssertionError as error:
        return f"FAILED: {str(error)[-1100:]}"
    return "free"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--keep", type=Path, help="leave the projects in this folder")
    options, python, verdicts = parser.parse_args(), WarmPython(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in (*FIT_CASES, *EXAMPLES):
            if any(re.search(pattern, name) for pattern in options.patterns):
                verdicts[name] = verdict(name, Path(options.keep or scratch, name), python)
                print(f"{name}: {verdicts[name]}", flush=True)
    for title, names in (("parity configs", FIT_CASES), ("examples", EXAMPLES)):
        ran = [verdicts[name] for name in names if name in verdicts]
        print(f"{ran.count('free')} of {len(ran)} {title} are free of bridge and verified")
    sys.exit(any(text.startswith("FAILED") for text in verdicts.values()))


if __name__ == "__main__":
    main()
