"""An artifact is a file, or an object that is pickled into one."""

import os
import pickle
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bridge.errors import UsageError


def check_artifact(artifact: Any, path: Any) -> None:
    if artifact is None and path is None:
        raise UsageError("there is no artifact to log", fix="pass `artifact` or `path_to_artifact`")


@contextmanager
def as_file(tag: str, artifact: Any, path: Any) -> Iterator[str]:
    """The given file, or else the object pickled under its tag."""
    check_artifact(artifact, path)
    if path is not None:
        yield os.fspath(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, re.sub(r"[/\\]", "_", tag))
        file.write_bytes(pickle.dumps(artifact))
        yield str(file)
