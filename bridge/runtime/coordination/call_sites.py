"""Records where each scheduler is built, which happens before it is known whether ranks start.

Importing this does not import torch.
"""

import contextlib
import functools
import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

from bridge.base.importing import when_imported

_SCHEDULERS = "torch.optim.lr_scheduler"
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<genexpr>")


class CallSite(NamedTuple):
    file: str
    line: int
    callees: tuple[str, ...]
    """The names under which the source may call the constructor."""


_sites: weakref.WeakKeyDictionary[Any, list[CallSite]] = weakref.WeakKeyDictionary()


def call_sites_of(scheduler: Any) -> list[CallSite] | None:
    """Return the calls that built a scheduler, innermost first.

    The list is empty if only a config describes the scheduler. None means that they are unknown.
    """
    return _sites.get(scheduler)


def watch_schedulers() -> None:
    def watch() -> None:
        # SequentialLR does not call its base's `__init__`.
        for name in ("LRScheduler", "SequentialLR"):
            kind = getattr(sys.modules[_SCHEDULERS], name)
            kind.__init__ = _recording_callers(kind.__init__)

    when_imported(_SCHEDULERS, watch)


def _recording_callers(constructor: Any) -> Any:
    @functools.wraps(constructor)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        if (sites := _callers(sys._getframe(1), type(self).__name__)) is not None:
            with contextlib.suppress(TypeError):  # the scheduler is unhashable
                _sites[self] = sites
        constructor(self, *args, **kwargs)

    return construct


def _callers(frame: FrameType | None, kind: str) -> list[CallSite] | None:
    """Return the callers up to bridge's first frame.

    Return None if a user's override further out may have changed the config's values.
    """
    sites: list[CallSite] = []
    callee, is_beyond = "__init__", False
    while frame is not None:
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
        if module == "bridge.libraries.scheduler_verbose":  # it only passes the call on
            frame = frame.f_back
            continue
        is_ours = module.startswith("bridge.")
        if is_beyond and not (is_ours or sites) and "scheduler" in function:
            return None
        is_constructor = module in (_SCHEDULERS, "bridge.contrib.schedulers")
        is_beyond = is_beyond or (is_ours and not is_constructor)
        if not (is_beyond or is_constructor or callee in _COMPREHENSIONS):
            callees = (callee, kind) if callee == "__init__" else (callee,)
            sites.append(CallSite(frame.f_code.co_filename, frame.f_lineno, callees))
        callee, frame = function, frame.f_back
    return sites
