"""How a built-in part says what it keeps from one epoch to the next."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar


class Stateful:
    """`_state_keys` maps each stored key to its attribute, and adds to those of the base classes.

    The keys are a stored format. The attributes may be renamed.
    """

    _state_keys: ClassVar[Mapping[str, str]] = {}

    def state_dict(self) -> dict[str, Any]:
        attributes = vars(self)
        named = state_keys(type(self)).items()
        return {key: attributes[name] for key, name in named if name in attributes}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        names = state_keys(type(self))
        vars(self).update({names[key]: it for key, it in state.items() if key in names})


def keys(*attributes: str, **renamed: str) -> dict[str, str]:
    """A public attribute is Catalyst's API, and so is its own key. A private one is given one."""
    return {it: it for it in attributes} | renamed


def state_keys(kind: type) -> Mapping[str, str]:
    return _state_keys_of(kind)


@functools.lru_cache(maxsize=4096)
def _state_keys_of(kind: type) -> Mapping[str, str]:
    declared = (vars(it).get("_state_keys", {}) for it in reversed(kind.__mro__))
    return {key: name for each in declared for key, name in each.items()}
