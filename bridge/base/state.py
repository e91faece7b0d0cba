"""How a built-in object declares the state that it keeps from one epoch to the next.

Its `_state_keys` map each stored key to an attribute, and add to those of its base classes. The
keys are a stored format; the attributes may be renamed.
"""

import functools
from collections.abc import Mapping
from typing import Any


def keys(public: str = "", **private: str) -> Mapping[str, str]:
    """Build `_state_keys`. `public` lists Catalyst's attributes, which are their own keys."""
    return {name: name for name in public.split()} | private


def state_keys(kind: type) -> Mapping[str, str]:
    return _state_keys_of(kind)


@functools.lru_cache(maxsize=4096)
def _state_keys_of(kind: type) -> Mapping[str, str]:
    declared = (vars(base).get("_state_keys", {}) for base in reversed(kind.__mro__))
    return {key: name for declared_keys in declared for key, name in declared_keys.items()}


def state_dict(part: Any) -> dict[str, Any]:
    named = state_keys(type(part)).items()
    return {key: vars(part)[name] for key, name in named if name in vars(part)}


def load_state_dict(part: Any, state: Mapping[str, Any]) -> None:
    names = state_keys(type(part))
    vars(part).update({names[key]: value for key, value in state.items() if key in names})


class Stateful:
    """Adds both functions as methods. Not for runners and loaders: it would hide the user's."""

    state_dict = state_dict
    load_state_dict = load_state_dict
