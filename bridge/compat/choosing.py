"""Installs the release that the user named, or the detected one if that is unambiguous."""

import contextlib
import os
import sys
from collections.abc import Iterator

from bridge import releases
from bridge.compat import hook
from bridge.compat.detection import Detection
from bridge.releases import Release

_named: Release | None = None


def named() -> Release | None:
    """Return the installed release, if the user chose it."""
    return _named if _named == releases.installed() else None


def install_named(spelling: str) -> Release:
    global _named
    hook.install(release := releases.find(spelling))
    _named = release
    return release


def install_detected(detection: Detection) -> Release:
    if detection.rivals:
        raise detection.refusal()
    if os.environ.get("RANK", "0") == "0":
        print(f"bridge: {detection}", file=sys.stderr, flush=True)
    hook.install(detection.release)
    if detection.with_a_runner is not None:
        hook.refuse_runners(detection.with_a_runner.refusal())
    return detection.release


@contextlib.contextmanager
def naming_for_one_project() -> Iterator[None]:
    """Forget afterwards a release that is named inside the block."""
    global _named
    outer = _named
    try:
        yield
    finally:
        _named = outer
