"""Whether a user's own code may gather a score from the validation batches.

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
    """The names of classes whose code may gather a score, by what they need."""

    of_all_rows: str | None = None
    """It keeps what it sees, and so would be wrong on one rank's share."""

    of_shares: str | None = None
    """It calls a collective, and so would count the rows of a whole loader on every rank."""

    of_totals: str | None = None
    """One of the latter whose sums are not divided, so that nothing makes up for it."""


def gatherers_in(stage: Stage) -> Gatherers:
    callbacks = [it for it in with_wrapped(stage.callbacks.values()) if not _is_native(it)]
    held = [it for callback in callbacks for it in _metrics_of(callback)]
    keeping, looking, sharing, totalling = [], [], [], []
    for owner in (stage.runner, *callbacks, *held):
        name, methods = type(owner).__name__, _own_methods(owner)
        sees = _runner_sees_batches if owner is stage.runner else _sees_batches
        if getattr(owner, "_needs_whole_loader", False) is True:
            keeping.append(name)
        elif any(sees(owner, it) for it in methods):
            words = {method: _words_reached(it) for method, it in methods.items()}
            if any(it & _COLLECTIVES for it in words.values()):
                sharing.append(name)
                totalling += [name for it in words.values() if it & _SUMS and not it & _AVERAGING]
            elif any(it & _KEEPING for method, it in words.items() if method != "__init__"):
                keeping.append(name)
            else:
                looking.append(name)
    whole = keeping if totalling else keeping + looking
    return Gatherers(*(next(iter(it), None) for it in (whole, sharing, totalling)))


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


def _overrides(owner: Any, method: str) -> bool:
    return any(method in vars(it) for it in type(owner).__mro__ if is_ours(it))


def _runner_sees_batches(runner: Any, method: str) -> bool:
    """Before there was `handle_batch`, the loop of some releases called `predict_batch`."""
    predicts = method == "predict_batch" and not hasattr(runner, "handle_batch")
    helps = predicts or method.startswith(_HELP_WITH_BATCHES)
    return method in _SEE_BATCHES or (helps and _overrides(runner, method))


def _sees_batches(owner: Any, method: str) -> bool:
    """A hook for batches, or an override of what a built-in class calls from its own."""
    if method in _SEE_BATCHES or not hasattr(owner, "on_batch_end"):
        return method in _SEE_BATCHES or method in ("update", "add", "compute", "value")
    return _overrides(owner, method) and not method.startswith(_SEE_NO_BATCHES)


def _words_reached(method: FunctionType) -> set[str]:
    """Those of a method, and of the user's functions that it calls."""
    words: set[str] = set()
    waiting, seen = [method], set()
    while waiting:
        seen.add(candidate := waiting.pop())
        function = inspect.unwrap(candidate)
        words |= (own := set(_words_in(function.__code__)))
        called = [*(function.__globals__.get(name) for name in own), *_held_by(function)]
        waiting += (it for it in called if _is_users_function(it) and it not in seen)
    return words


def _held_by(function: FunctionType) -> Iterator[Any]:
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is not assigned yet
            yield cell.cell_contents


def _is_users_function(candidate: Any) -> bool:
    is_function = isinstance(candidate, FunctionType) and not is_ours(candidate)
    code = getattr(inspect.unwrap(candidate), "__code__", None) if is_function else None
    return code is not None and "site-packages" not in code.co_filename


def _words_in(code: CodeType, engines: frozenset[str] = frozenset({"engine"})) -> Iterator[str]:
    """Its names; `owner.name` for attributes; `/` if it divides; `=` if it stores beyond a call."""
    yield from code.co_names
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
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
            yield from _words_in(constant, engines)
        elif isinstance(constant, str) and constant == "mean":
            yield constant
