"""Finds out whether a user's code may accumulate a score over the validation batches.

Built-in metrics pool their counts across ranks. What a user's code keeps is unknown, so it must see
every batch, unless it gathers from the other ranks itself.
"""

import contextlib
import dis
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from bridge.base.introspection import is_built_in, is_ours
from bridge.metrics.pooling import metrics_in
from bridge.runtime.events import NativeCallback, with_wrapped
from bridge.runtime.stage import Stage

_SEE_BATCHES = {
    *("on_batch_start", "on_batch_end", "on_loader_end"),
    *("handle_batch", "_handle_batch", "_run_batch", "_run_batch_train_step", "_run_event"),
}
_HELP_WITH_BATCHES = ("forward", "_process_", "_batch2device", "_handle_device")
_SEE_NO_BATCHES = ("__", "on_", "state_dict", "load_state_dict")
_SUMS = {"all_reduce", "sum_reduce", "engine.reduce", "dist.reduce", "distributed.reduce"}
_COLLECTIVES = _SUMS | {
    *("all_gather", "all_gather_object", "all_gather_into_tensor", "gather_object"),
    *("gather_for_metrics", "sync_tensor", "ddp_reduce"),
    *("engine.gather", "dist.gather", "distributed.gather"),
}
_AVERAGING = {"/", "mean", "AVG", "div", "div_"}
_KEEPING = {"=", "append", "extend", "insert", "update", "add", "add_", "write"}
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF", "STORE_GLOBAL")


class Gatherers(NamedTuple):
    """The names of classes whose code may accumulate a score, by the rows that they need."""

    of_all_rows: str | None = None
    """A class that keeps what it sees, and so would be wrong on one rank's share."""

    of_shares: str | None = None
    """A class that calls a collective, and so would count a whole loader once per rank."""

    of_totals: str | None = None
    """A class like `of_shares` that never divides its sums, so the repeats do not cancel."""


def gatherers_in(stage: Stage) -> Gatherers:
    callbacks = [
        callback for callback in with_wrapped(stage.callbacks.values()) if not _is_native(callback)
    ]
    held = [metric for callback in callbacks for metric in _metrics_of(callback)]
    keeping, looking, sharing, totalling = [], [], [], []
    for owner in (stage.runner, *callbacks, *held):
        name, methods = type(owner).__name__, _own_methods(owner)
        sees = _runner_sees_batches if owner is stage.runner else _sees_batches
        if getattr(owner, "_needs_whole_loader", False) is True:
            keeping.append(name)
        elif any(sees(owner, method) for method in methods):
            used_names = {method: _names_reached(function) for method, function in methods.items()}
            if any(names & _COLLECTIVES for names in used_names.values()):
                sharing.append(name)
                totalling += [
                    name
                    for names in used_names.values()
                    if names & _SUMS and not names & _AVERAGING
                ]
            elif any(used_names[method] & _KEEPING for method in methods.keys() - {"__init__"}):
                keeping.append(name)
            else:
                looking.append(name)
    whole = keeping if totalling else keeping + looking
    return Gatherers(*(next(iter(group), None) for group in (whole, sharing, totalling)))


def _is_native(callback: Any) -> bool:
    return isinstance(callback, NativeCallback)


def _metrics_of(callback: Any) -> Iterator[Any]:
    """Yield the metrics and meters that a built-in callback updates."""
    attributes = vars(callback) if is_ours(type(callback).on_batch_end) else {}
    yield from metrics_in(attributes)
    for value in attributes.values():
        members = value if isinstance(value, list | tuple) else [value]
        yield from (
            member
            for member in members
            if hasattr(type(member), "reset") and not is_built_in(member)
        )


def _own_methods(owner: Any) -> dict[str, FunctionType]:
    names = {
        name for scope in (owner, *type(owner).__mro__) for name in getattr(scope, "__dict__", ())
    }
    found = {name: inspect.getattr_static(owner, name) for name in names}
    functions = {name: getattr(member, "__func__", member) for name, member in found.items()}
    return {
        name: function
        for name, function in functions.items()
        if isinstance(function, FunctionType) and not is_ours(function)
        if name in _SEE_BATCHES or name not in getattr(owner, "__dict__", ())
    }


def _overrides(owner: Any, method: str) -> bool:
    return any(method in vars(base) for base in type(owner).__mro__ if is_ours(base))


def _runner_sees_batches(runner: object, method: str) -> bool:
    """Whether a method sees batches. Some releases without `handle_batch` call `predict_batch`."""
    predicts = method == "predict_batch" and not hasattr(runner, "handle_batch")
    helps = predicts or method.startswith(_HELP_WITH_BATCHES)
    return method in _SEE_BATCHES or (helps and _overrides(runner, method))


def _sees_batches(owner: Any, method: str) -> bool:
    """Whether a method is a batch hook, or overrides one that a built-in batch hook calls."""
    if method in _SEE_BATCHES or not hasattr(owner, "on_batch_end"):
        return method in _SEE_BATCHES or method in ("update", "add", "compute", "value")
    return _overrides(owner, method) and not method.startswith(_SEE_NO_BATCHES)


def _names_reached(method: FunctionType) -> set[str]:
    """Return the names that a method uses, and those of the user's functions that it calls."""
    used_names: set[str] = set()
    waiting, seen = [method], set()
    while waiting:
        seen.add(candidate := waiting.pop())
        function = inspect.unwrap(candidate)
        used_names |= (own := set(_names_in(function.__code__)))
        called = [*(function.__globals__.get(name) for name in own), *_held_by(function)]
        waiting += (
            callee for callee in called if _is_users_function(callee) and callee not in seen
        )
    return used_names


def _held_by(function: FunctionType) -> Iterator[Any]:
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the cell is still empty
            yield cell.cell_contents


def _is_users_function(candidate: Any) -> bool:
    is_function = isinstance(candidate, FunctionType) and not is_ours(candidate)
    code = getattr(inspect.unwrap(candidate), "__code__", None) if is_function else None
    return code is not None and "site-packages" not in code.co_filename


def _names_in(code: CodeType, engines: frozenset[str] = frozenset({"engine"})) -> Iterator[str]:
    """Yield the names in code, `owner.name` for attributes, `/` for a division, `=` for a store.

    Stores to local variables do not count.
    """
    yield from code.co_names
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step in itertools.pairwise(steps):
        is_pair = "FAST" in before.opname and isinstance(before.argval, tuple)  # from Python 3.13
        owner = str(before.argval[-1] if is_pair else before.argval)
        owner = "engine" if owner.lstrip("_") in engines else owner
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield f"{owner}.{step.argval}"
        elif step.opname.startswith(("STORE_FAST", "STORE_DEREF")) and owner == "engine":
            engines |= {step.argval[0] if isinstance(step.argval, tuple) else step.argval}
        if step.opname in _STORES:
            yield "="
        elif "TRUE_DIVIDE" in step.opname or step.argrepr in ("/", "/="):
            yield "/"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, engines)
        elif isinstance(constant, str) and constant == "mean":
            yield constant
