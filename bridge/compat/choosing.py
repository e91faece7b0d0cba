"""Installs the release that the user named, or the detected one if that is unambiguous."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from bridge import releases
from bridge.compat import hook
from bridge.compat.detection import Detection
from bridge.releases import Release


@dataclass
class _UserChoice:
    """The release that the user last installed by name in this process."""

    release: Release | None = None


_choice = _UserChoice()


def named() -> Release | None:
    """Return the installed release, if the user chose it."""
    return _choice.release if _choice.release == releases.installed() else None


def install_named(spelling: str) -> Release:
    hook.install(release := releases.find(spelling))
    _choice.release = release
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
    outer = _choice.release
    try:
        yield
    finally:
        _choice.release = outer
