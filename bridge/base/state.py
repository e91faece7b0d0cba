"""How a built-in part says what it keeps from one epoch to the next.

Its `_state_keys` map each stored key to an attribute, and add to those of its base classes. The
keys are a stored format; the attributes may be renamed.
"""

import functools
from collections.abc import Mapping
from typing import Any


def keys(public: str = "", **private: str) -> Mapping[str, str]:
    """`public` lists attributes that are Catalyst's API, and so are their own keys."""
    return {it: it for it in public.split()} | private


def state_keys(kind: type) -> Mapping[str, str]:
    return _state_keys_of(kind)


@functools.lru_cache(maxsize=4096)
def _state_keys_of(kind: type) -> Mapping[str, str]:
    declared = (vars(it).get("_state_keys", {}) for it in reversed(kind.__mro__))
    return {key: name for each in declared for key, name in each.items()}


def state_dict(part: Any) -> dict[str, Any]:
    named = state_keys(type(part)).items()
    return {key: vars(part)[name] for key, name in named if name in vars(part)}


def load_state_dict(part: Any, state: Mapping[str, Any]) -> None:
    names = state_keys(type(part))
    vars(part).update({names[key]: it for key, it in state.items() if key in names})


class Stateful:
    """Mixin: the two as methods. Not for runners and loaders, where they would hide the user's."""

    state_dict = state_dict
    load_state_dict = load_state_dict
