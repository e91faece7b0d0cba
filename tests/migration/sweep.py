"""Migrates every parity config, training script and example, verifies the free ones, and counts.

python -m tests.migration.sweep [--keep DIR] [--scripts] [PATTERN...]
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from tests.migration import cases, script_cases
from tests.processes import WarmPython

CONFIGS = {"parity configs": cases.FIT_CASES, "examples": cases.EXAMPLES}
SCRIPTS = {"parity scripts": script_cases.SCRIPT_CASES, "script examples": script_cases.EXAMPLES}


def verdict(case):
    try:
        summary = case.migrate()
        if "free of bridge" not in summary:
            return "hosted: " + re.search(r"for: (.*)", summary)[1]
        case.verify("--traces", case.out.with_name("traces"))
    except AssertionError as error:
        return f"FAILED: {str(error)[-1100:]}"
    return "free"


def verdict_of(title, name, folder, python):
    """A case of several scripts is free if each is."""
    if title in CONFIGS:
        return verdict(cases.Case(name, folder, python))
    found = (
        verdict(script_cases.ScriptCase(name, words, folder / str(index), python))
        for index, words in enumerate(script_cases.commands_of(name))
    )
    return next((text for text in found if text != "free"), "free")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--keep", type=Path, help="leave the projects in this folder")
    parser.add_argument("--scripts", action="store_true", help="leave the configs out")
    options, python, verdicts = parser.parse_args(), WarmPython(), {}
    groups = SCRIPTS if options.scripts else CONFIGS | SCRIPTS
    with tempfile.TemporaryDirectory() as scratch:
        for title, name in ((title, name) for title, names in groups.items() for name in names):
            if any(re.search(pattern, name) for pattern in options.patterns):
                folder = Path(options.keep or scratch, title.replace(" ", "_"), name)
                verdicts[title, name] = verdict_of(title, name, folder, python)
                print(f"{title}, {name}: {verdicts[title, name]}", flush=True)
    for title in groups:
        ran = [text for (group, _), text in verdicts.items() if group == title]
        print(f"{ran.count('free')} of {len(ran)} {title} are free of bridge and verified")
    held = {
        name
        for (title, name), text in verdicts.items()
        if title == "parity scripts" and text != "free"
    }
    if lost := sorted(held - script_cases.HOSTED.keys()):
        sys.exit(f"These should be free: {', '.join(lost)}")
    sys.exit(any(text.startswith("FAILED") for text in verdicts.values()))


if __name__ == "__main__":
    main()
