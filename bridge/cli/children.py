"""What the processes that a project starts see of Catalyst, through their environment."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bridge import releases
from bridge.base.environment import with_variables
from bridge.compat import distribution

_PROGRAMS = str(Path(__file__).with_name("bin"))


def serving_children() -> contextlib.AbstractContextManager[None]:
    """Any Python that is started inside the block finds `catalyst`, and any shell its programs."""
    return with_variables(
        PYTHONPATH=_in_front("PYTHONPATH", releases.SPAWN_PATH),
        PATH=_in_front("PATH", _PROGRAMS),
        BRIDGE_PYTHON=sys.executable,
    )


def hiding_enabled_release() -> contextlib.AbstractContextManager[None]:
    """`import catalyst` fails until a release is installed, so a port cannot lean on it unseen."""
    return with_variables(**{releases.SPAWN_VARIABLE: ""})


@contextlib.contextmanager
def keeping_real_catalyst_out(release: releases.Release) -> Iterator[None]:
    """pip takes the release for installed, and it and uv refuse to put any other in its place."""
    with tempfile.TemporaryDirectory(prefix="bridge-") as scratch:
        for name, text in distribution.metadata_of(release).items():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        constraint = Path(scratch, "constraints.txt")
        constraint.write_text(f"catalyst=={distribution.version_of(release)}\n", encoding="utf-8")
        with with_variables(
            PYTHONPATH=_in_front("PYTHONPATH", scratch),
            PIP_CONSTRAINT=_in_front("PIP_CONSTRAINT", constraint.as_uri(), " "),
            UV_CONSTRAINT=_in_front("UV_CONSTRAINT", str(constraint), " "),
        ):
            yield


def preferring_this_python() -> contextlib.AbstractContextManager[None]:
    """`python` and `pip` are those of this environment, even if it has not been activated."""
    return with_variables(PATH=_in_front("PATH", os.path.dirname(sys.executable)))


def _in_front(variable: str, entry: str, separator: str = os.pathsep) -> str:
    return separator.join(filter(None, [entry, os.environ.get(variable)]))
