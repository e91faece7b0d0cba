"""Refuses an override of a private method that Catalyst would have called, and bridge would not.

The class is refused as it is instantiated, so a project may define others that it does not use.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from bridge.base.introspection import is_ours
from bridge.errors import UnsupportedError

_ANYONE = "*"
# By class: methods that bridge provides for subclasses to call, but never calls itself.
NEVER_CALLED = {
    "ListwiseLoss": {"_assert_equal_size"},
    "MetricManager": {"_to_single_value"},
    "PairwiseLoss": {"_assert_equal_size"},
    "StageFields": {"_freeze", "_unfreeze"},
}


@dataclass
class _Original:
    """The Catalyst class that one of bridge's classes replaces."""

    release: str
    callers: dict[str, Collection[str]] = field(default_factory=dict)


_originals: dict[type, _Original] = {}


def watch(ours: type, release: str, callers: Mapping[str, Collection[str]]) -> None:
    """Record which methods called which in the Catalyst class that `ours` replaces."""
    if ours not in _originals or _originals[ours].release != release:
        _originals[ours] = _Original(release)
    _originals[ours].callers.update(callers)
    if callers and not hasattr(ours, "_refuses_idle_overrides"):
        _check_subclasses_of(ours)
    for base in ours.__mro__:
        _defined_by(base)


@functools.cache
def _defined_by(ours: type) -> frozenset[str]:
    """Return the names that a class defines, cached before a script can add to them."""
    return frozenset(vars(ours).keys() - NEVER_CALLED.get(ours.__name__, set()))


def _check_subclasses_of(ours: Any) -> None:
    def on_subclass(kind: Any, **options: Any) -> None:
        super(ours, kind).__init_subclass__(**options)
        if not is_ours(kind) and _find_uncalled(kind, {}):
            kind.__new__ = _refusing(kind.__new__)

    ours.__init_subclass__, ours._refuses_idle_overrides = classmethod(on_subclass), True


def _refusing(create: Callable[..., Any]) -> Any:
    def new(kind: type, *args: Any, **kwargs: Any) -> Any:
        refuse_idle_overrides([kind])  # a further subclass may have replaced the caller
        return create(kind) if create is object.__new__ else create(kind, *args, **kwargs)

    return staticmethod(new)


def refuse_idle_overrides(parts: Iterable[Any]) -> None:
    """Check classes, and also instances, to which a script may have assigned methods."""
    for part in parts:
        is_class = isinstance(part, type)
        kind, assigned = (part, {}) if is_class else (type(part), getattr(part, "__dict__", {}))
        if error := _find_uncalled(kind, assigned):
            raise error


def _find_uncalled(kind: type, assigned: Mapping[str, Any]) -> UnsupportedError | None:
    mro = kind.__mro__
    provided = {name for ancestor in mro if is_ours(ancestor) for name in _defined_by(ancestor)}
    nearest = {
        kind,
        *(base for ancestor in mro if not is_ours(ancestor) for base in ancestor.__bases__),
    }
    for place, base in enumerate(mro):
        original = _originals.get(base)
        if base in nearest and original is not None and original.callers:
            scopes = [assigned, *(vars(subclass) for subclass in mro[:place]), *_patches_of(base)]
            own = _UserMethods(scopes)
            for name in sorted(original.callers.keys() - provided):
                if name.startswith("_") and name in own and own.reaches(name, original.callers):
                    return _refusal(kind, name, own, original)
    return None


def _patches_of(ours: type) -> Iterator[Mapping[str, Any]]:
    return (vars(base) for base in ours.__mro__ if is_ours(base))


class _UserMethods:
    """The methods that a user's code adds to a built-in class, or overrides in it."""

    def __init__(self, scopes: Iterable[Mapping[str, Any]]) -> None:
        self.by_name: dict[str, list[Any]] = {}
        for name, member in (item for scope in scopes for item in scope.items()):
            function = _function_of(member)
            if callable(function) and not is_ours(function):
                self.by_name.setdefault(name, []).append(function)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def reaches(self, target: str, callers: Mapping[str, Collection[str]]) -> bool:
        """Whether Catalyst's own code would have called `target`, directly or indirectly."""
        waiting, seen = list(callers[target]), set()
        while waiting:
            seen.add(name := waiting.pop())
            # An override reaches Catalyst's method only by calling `super`.
            if all(_may_call(function, name) for function in self.by_name.get(name, ())):
                everything = (function for group in self.by_name.values() for function in group)
                if name not in callers or any(_may_call(function, name) for function in everything):
                    return True
                waiting += set(callers[name]) - seen
        return False


def _function_of(member: Any) -> Any:
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def _code_of(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _may_call(function: Any, name: str) -> bool:
    code = _code_of(function)
    return code is None or name in _names_in(code)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _refusal(kind: type, name: str, own: _UserMethods, original: _Original) -> UnsupportedError:
    code = _code_of(own.by_name[name][0])
    public = sorted(caller for caller in original.callers[name] if caller[0] not in ("_", _ANYONE))
    return UnsupportedError(
        f"{kind.__name__} overrides `{name}`, which Catalyst {original.release} called and bridge "
        "does not, so the run would differ",
        where=code and f"{code.co_filename}:{code.co_firstlineno}",
        fix=f"move its code into {' and '.join(map('`{}`'.format, public)) or 'a public method'}, "
        "and delete or rename it",
    )
