"""Loading a saved state into a component, whatever wrapper or torch it was saved under."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from torch import nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present
from torch.optim import Optimizer
from torch.optim.lr_scheduler import MultiStepLR

from bridge.errors import BridgeError

_WRAPPER = "module."


class CheckpointMismatchError(BridgeError, KeyError, RuntimeError):
    """A checkpoint that does not fit what it is loaded into."""


@contextlib.contextmanager
def naming_file(path: Any) -> Iterator[None]:
    """Say which file it is that does not fit."""
    try:
        yield
    except CheckpointMismatchError as error:
        error.where = error.where or path
        raise


def require_mapping(content: Any, what: str = "the file") -> Any:
    if not isinstance(content, Mapping):
        raise CheckpointMismatchError(f"{what} holds a {type(content).__name__}, not a dict")
    return content


def load_state(component: Any, state: Any, name: str) -> None:
    if isinstance(component, nn.Module):
        state = _without_wrappers(require_mapping(state, f"`{name}`"), component)
    elif isinstance(component, MultiStepLR) and isinstance(state.get("milestones"), list | tuple):
        state = {**state, "milestones": Counter(state["milestones"])}  # a list until torch 1.4
    try:
        component.load_state_dict(state)
        _check_options(component)
    except (RuntimeError, ValueError, KeyError) as error:
        reason = f"it has no {error}" if type(error) is KeyError else error
        problem = f"the checkpoint's `{name}` does not fit the {type(component).__name__}: {reason}"
        raise CheckpointMismatchError(problem) from error


def _check_options(component: Any) -> None:
    """torch takes the groups of any optimizer, and fails at the first step."""
    if isinstance(component, Optimizer) and type(component).__module__.startswith("torch."):
        defaults = component.defaults.items()
        needed = (key for key, value in defaults if not isinstance(value, bool | None))
        if lacking := [key for key in needed if key not in component.param_groups[0]]:
            raise ValueError(f"it is another optimizer's, without {', '.join(lacking)}")


def _without_wrappers(state: Any, model: nn.Module) -> Any:
    """Drop the `module.` that DataParallel put into keys, but not a child's own name."""
    if not all(isinstance(key, str) for key in state):
        raise CheckpointMismatchError("the file holds a dict whose keys name no weights")
    if not any(_WRAPPER in key for key in state):
        return state
    wanted, state = model.state_dict().keys(), copy.copy(state)
    for _ in range(_depth(state) - _depth(wanted)):
        if hasattr(state, "_metadata"):
            state._metadata = copy.copy(state._metadata)
        consume_prefix_in_state_dict_if_present(state, _WRAPPER)
    for key in [key for key in state if key not in wanted]:  # of a model that was wrapped in parts
        for shorter in _without_one_or_all(key):
            if shorter in wanted and shorter not in state:
                state[shorter] = state.pop(key)
                break
    return state


def _depth(keys: Iterable[str]) -> int:
    """How many times every key starts with `module.`."""
    names = (takewhile(lambda part: f"{part}." == _WRAPPER, key.split(".")[:-1]) for key in keys)
    return min((len(list(wrappers)) for wrappers in names), default=0)


def _without_one_or_all(key: str) -> Iterator[str]:
    parts = key.split(".")
    places = [index for index, part in enumerate(parts[:-1]) if f"{part}." == _WRAPPER]
    for dropped in (*([place] for place in places), places):
        yield ".".join(part for index, part in enumerate(parts) if index not in dropped)
