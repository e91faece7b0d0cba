import contextlib  # TEMP
from contextvars import ContextVar

from bridge.runtime.events import followers as followers

_step_suffix = ContextVar("step_suffix", default="")


@contextlib.contextmanager
def at_step(step):  # type: ignore
    token = _step_suffix.set(f".step{step}")
    try:
        yield
    finally:
        _step_suffix.reset(token)


def step_suffix() -> str:
    return _step_suffix.get()
