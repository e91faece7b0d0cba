"""`bridge disable`: undo `bridge enable`."""

import argparse
import sys

from bridge.compat import distribution
from bridge.errors import BridgeError

SUMMARY = "remove what `enable` has put into this environment"


def main(words: list[str]) -> None:
    description = f"{SUMMARY.capitalize()}. A real Catalyst is left alone."
    argparse.ArgumentParser(prog="bridge disable", description=description).parse_args(words)
    earlier = distribution.enabled()
    distribution.uninstall()
    if remaining := distribution.enabled():
        raise BridgeError(
            f"Catalyst {remaining.release.name} is enabled in an environment that this one uses",
            fix="run `bridge disable` with the Python of that environment",
        )
    state = f"Catalyst {earlier.release.name} is no longer" if earlier else "No release is"
    print(f"{state} enabled in {sys.prefix}.")
