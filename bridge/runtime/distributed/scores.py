"""Whether a user's own code may gather a score from the validation batches.

Built-in metrics pool their counts across ranks. What a user's code keeps is unknown, so it must see
every batch, unless it gathers from the other ranks itself.
"""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from bridge.metrics.pooling import metrics_in
from bridge.runtime.events import NativeCallback, with_wrapped
from bridge.runtime.stage import Stage
from bridge.utils.introspection import is_built_in, is_ours

_SEE_BATCHES = {
    *("on_batch_start", "on_batch_end", "on_loader_end"),
    *("handle_batch", "_handle_batch", "_run_batch", "_run_batch_train_step", "_run_event"),
}
_SEE_NO_BATCHES = ("__", "on_", "state_dict", "load_state_dict")
_COLLECTIVES = {
    *("all_reduce", "all_gather", "all_gather_object", "all_gather_into_tensor", "gather_object"),
    *("gather_for_metrics", "sync_tensor", "ddp_reduce", "sum_reduce"),
}


def needs_whole_validation(stage: Stage) -> str | None:
    """The name of a class that would be wrong on one rank's share, if there is any."""
    callbacks = [it for it in with_wrapped(stage.callbacks.values()) if not _is_native(it)]
    held = [it for callback in callbacks for it in _metrics_of(callback)]
    for owner in (stage.runner, *callbacks, *held):
        if getattr(owner, "_needs_whole_loader", False) is True:
            return type(owner).__name__
        methods = _own_methods(owner)
        if owner is stage.runner:
            sees_batches = bool(methods.keys() & _SEE_BATCHES)
        else:
            sees_batches = any(_sees_batches(owner, name) for name in methods)
        if sees_batches and not _gathers_itself(list(methods.values())):
            return type(owner).__name__
    return None


def _is_native(callback: Any) -> bool:
    return isinstance(callback, NativeCallback)


def _metrics_of(callback: Any) -> Iterator[Any]:
    """The metrics and meters that a built-in callback feeds."""
    attributes = vars(callback) if is_ours(type(callback).on_batch_end) else {}
    yield from metrics_in(attributes)
    for value in attributes.values():
        members = value if isinstance(value, list | tuple) else [value]
        yield from (it for it in members if hasattr(type(it), "reset") and not is_built_in(it))


def _own_methods(owner: Any) -> dict[str, FunctionType]:
    names = {name for it in (owner, *type(owner).__mro__) for name in getattr(it, "__dict__", ())}
    found = {name: inspect.getattr_static(owner, name) for name in names}
    functions = {name: getattr(it, "__func__", it) for name, it in found.items()}
    return {
        name: it
        for name, it in functions.items()
        if isinstance(it, FunctionType) and not is_ours(it)
        if name in _SEE_BATCHES or name not in getattr(owner, "__dict__", ())
    }


def _sees_batches(owner: Any, method: str) -> bool:
    """A hook for batches, or an override of what a built-in class calls from its own."""
    if method in _SEE_BATCHES or not hasattr(owner, "on_batch_end"):
        return method in _SEE_BATCHES or method in ("update", "add", "compute", "value")
    overrides = any(method in vars(it) for it in type(owner).__mro__ if is_ours(it))
    return overrides and not method.startswith(_SEE_NO_BATCHES)


def _gathers_itself(methods: list[FunctionType]) -> bool:
    """Such code was written for shares: on whole loaders it would count each row several times."""
    seen = set()
    while methods:
        seen.add(function := inspect.unwrap(methods.pop()))
        names = set(_names_in(function.__code__))
        if names & _COLLECTIVES or ("engine" in names and names & {"gather", "reduce"}):
            return True
        called = (function.__globals__.get(name) for name in names)
        methods += (it for it in called if _is_users_function(it) and it not in seen)
    return False


def _is_users_function(candidate: Any) -> bool:
    is_function = isinstance(candidate, FunctionType) and not is_ours(candidate)
    return is_function and "site-packages" not in inspect.unwrap(candidate).__code__.co_filename


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
