"""Installs the release that the user named or enabled, or the detected one if it is no guess."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bridge import releases
from bridge.compat import distribution, hook
from bridge.compat.detection import AmbiguousReleaseError, Detection, detect_scripts
from bridge.compat.detection.clues import Clue
from bridge.compat.detection.pins import find_pins, is_exact
from bridge.errors import BridgeError
from bridge.releases import Release

# Tells child processes that the release is no guess only for the files that the parent has read.
_DOUBT = "BRIDGE_CATALYST_DOUBT"
_FOR_OTHER_FILES, _FOR_RUNNERS = "files", "runners"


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
    os.environ.pop(_DOUBT, None)
    return release


def preferring_enabled(detect: Callable[[], Detection]) -> Detection:
    """Return the enabled release if the project fits it, and else the detected one."""
    enabled = distribution.enabled()
    if enabled is None:
        return detect()
    if not enabled.overrules_pins:
        detection = detect()
        if not any(enabled.release in group for group in detection.candidates):
            return detection
    return Detection(enabled.release, "it is enabled")


def install_detected(detect: Callable[[], Detection]) -> Release:
    detection = preferring_enabled(detect)
    if detection.rivals:
        raise detection.refusal()
    if os.environ.get("RANK", "0") == "0":
        print(f"bridge: {detection}", file=sys.stderr, flush=True)
    hook.install(detection.release)
    os.environ.pop(_DOUBT, None)
    if detection.with_a_runner is not None:
        hook.refuse_runners(detection.with_a_runner.refusal())
        os.environ[_DOUBT] = _FOR_RUNNERS
    elif sum(map(len, detection.candidates)) > 1:
        os.environ[_DOUBT] = _FOR_OTHER_FILES
    return detection.release


def install_inherited(spelling: str, script: Sequence[Path]) -> Release:
    """Install the parent process's release. `script` has this one's files, if it is no worker."""
    doubt = os.environ.get(_DOUBT)
    if doubt is None:
        return install_named(spelling)
    if script:
        return install_detected(lambda: detect_scripts(script))
    hook.install(release := releases.find(spelling))
    if doubt == _FOR_RUNNERS:
        problem = "a child process uses a runner, and the project fits several Catalyst releases"
        hook.refuse_runners(AmbiguousReleaseError(problem, fix=Detection(release, "").fix))
    return release


def install_enabled(script: Sequence[Path]) -> Release:
    """Install the environment's release, unless the project at hand pins another."""
    enabled = distribution.enabled()
    if enabled is None:
        raise ModuleNotFoundError("No module named 'catalyst'", name="catalyst")
    name, folders = enabled.release.name, [*(file.parent for file in script[:1]), Path.cwd()]
    if not enabled.overrules_pins and (pin := pin_against(enabled.release, find_pins(folders))):
        raise BridgeError(
            f"Catalyst {name} is enabled in this environment, but {pin.text}",
            fix="in the project's folder, run `python -m bridge enable` for the pinned release, "
            f"or `python -m bridge enable {name}` to keep this one",
        )
    return install_named(name)


def pin_against(release: Release, pins: Sequence[Clue]) -> Clue | None:
    """Return a pin that rules the release out, unless one that is as exact allows it."""
    deciding = [pin for pin in pins if is_exact([pin])] or pins
    return None if any(release in pin.releases for pin in deciding) else next(iter(deciding), None)


@contextlib.contextmanager
def naming_for_one_project() -> Iterator[None]:
    """Forget afterwards a release that is named inside the block."""
    outer = _choice.release
    try:
        yield
    finally:
        _choice.release = outer
