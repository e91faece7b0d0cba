"""What a built-in part does, as plain values that know no release. Its `describe()` returns one.

A description has the release's quirks worked in, so its reader compares no generations.
"""

from dataclasses import dataclass
from typing import Any

from bridge.base.introspection import is_ours


@dataclass(frozen=True)
class Description:
    """The base of all descriptions."""


@dataclass(frozen=True, kw_only=True)
class Watch:
    """A loader's metric that something is decided by. None stands for the stage's own setting."""

    loader: str | None = None
    metric: str | None = None
    minimize: bool | None = None


def description_of(part: Any) -> Description | None:
    """None for a part of the user's. Of a subclass, it says what the built-in base does."""
    for kind in type(part).__mro__:
        if is_ours(kind) and "describe" in vars(kind):
            try:
                return vars(kind)["describe"](part)
            except AttributeError:  # the user's code skipped the constructor, or replaced a part
                return None
    return None
