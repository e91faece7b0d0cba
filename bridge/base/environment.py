"""Environment variables that hold for the length of a block."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def with_variables(**changes: str) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(earlier)
