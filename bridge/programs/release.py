"""The release whose programs are running."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from bridge import releases
from bridge.cli.tracebacks import report
from bridge.errors import BridgeError
from bridge.notices import printing_notices
from bridge.releases import serving
from bridge.releases.names import Origin

_INTERRUPTED = 130


def installed() -> releases.Release:
    if (release := releases.installed()) is None:
        raise BridgeError(
            "Catalyst's programs belong to a release, and none is installed",
            fix="run `python -m bridge enable RELEASE`, or call `bridge.install(RELEASE)`",
        )
    return release


def is_within(spans: str) -> bool:
    """Whether the installed release is in spans such as `19.8.7-20.12`, or `21.3-`."""
    return installed() in releases.within(spans)


def served(name: str) -> Any:
    """The installed release's helper of this name, in whichever module it was."""
    return serving.resolve(installed(), Origin("catalyst.utils", name))


@contextlib.contextmanager
def as_a_program() -> Iterator[None]:
    """Print notices and errors as bridge's commands do, and exit with their statuses."""
    try:
        with printing_notices():
            yield
    except BridgeError as error:
        sys.exit(report(error))
    except KeyboardInterrupt as interrupt:
        print(f"bridge: interrupted. {interrupt}".strip(), file=sys.stderr)
        sys.exit(_INTERRUPTED)
