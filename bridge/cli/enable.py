"""`bridge enable`: make Catalyst present in this environment."""

import argparse
import sys
from pathlib import Path

from bridge import releases
from bridge.compat import choosing, distribution
from bridge.compat.detection import Detection, decide
from bridge.compat.detection.code import clues_in_code, read_project
from bridge.compat.detection.pins import find_pins, is_exact, pins_in_notebook
from bridge.compat.entry_points import programs_of
from bridge.errors import BridgeError

SUMMARY = "make `import catalyst` and Catalyst's programs work in this environment"


def main(words: list[str]) -> None:
    spelling = _parser().parse_args(words).release
    if spelling is None:
        detection = _detect()
        release, overruled = detection.release, None
        print(f"bridge: {detection.reason}", file=sys.stderr)
    else:
        release = releases.find(spelling)
        overruled = choosing.pin_against(release, find_pins([Path.cwd()]))
    distribution.install(distribution.Enabled(release, str(Path.cwd()) if overruled else None))
    if overruled:
        note = f"{overruled.text}, so pip would replace {release.name} by the real Catalyst"
        print(f"bridge: warning: {note}", file=sys.stderr)
    programs = ", ".join(programs_of(release))
    print(f"Catalyst {release.name} is enabled in {sys.prefix}, with {programs}.")


def _detect() -> Detection:
    """Any code may run on an enabled release, so every difference between two of them counts."""
    from bridge.checking.reading import find_files  # the other commands need none of it

    pins = find_pins([Path.cwd()])
    files = [] if is_exact(pins) else find_files(Path())
    pins += (pin for file in files for pin in pins_in_notebook(file))
    clues = clues_in_code(read_project(file for file in files if file.suffix == ".py"))
    fix = "name the release that the project was written for, as in `bridge enable 20.12`"
    if not (pins or clues):
        raise BridgeError("nothing in this folder names a release of Catalyst", fix=fix)
    try:
        detection = decide(pins, clues)
        if detection.rivals:
            raise detection.refusal()
    except BridgeError as error:
        error.fix = fix
        raise
    return detection


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bridge enable",
        description="Install a tiny distribution `catalyst` that bridge serves, with the "
        "release's programs, such as catalyst-dl. `bridge disable` removes it.",
    )
    parser.add_argument(
        "release",
        nargs="?",
        metavar="RELEASE",
        help="such as 20.12; by default it is detected from the working folder",
    )
    return parser
