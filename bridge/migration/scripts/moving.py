"""Whether an expression still means the same when it is moved down to a later call."""

from collections.abc import Iterator
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.scripts.files import File

_ASSIGNING = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.AsName)


def may_change_before(file: File, value: cst.CSTNode, call: cst.Call) -> bool:
    """By an assignment between the two, or by a call that gets hold of what it reads."""
    source, read = file.source, _names_in(value)

    def between(*kinds: Any) -> list[Any]:
        found = source.find(*kinds)
        return [one for one in found if source.end(value) < source.start(one) < source.start(call)]

    targets = (getattr(one, "target", None) or one.name for one in between(*_ASSIGNING))
    if any(read & _names_in(target) for target in targets):
        return True
    arguments = matchers.findall(value, matchers.Arg())
    objects = {name for argument in arguments for name in _names_in(argument.value)}  # type: ignore[attr-defined]
    return any(name in objects for other in between(cst.Call) for name in _held_by(other))


def _names_in(node: cst.CSTNode) -> set[str]:
    return {name.value for name in matchers.findall(node, matchers.Name())}  # type: ignore[attr-defined]


def _held_by(call: cst.Call) -> Iterator[str]:
    """The variable whose method it is, and those that it is given whole."""
    receiver: Any = call.func
    while isinstance(receiver, cst.Attribute | cst.Subscript):
        receiver = receiver.value
    given = [receiver] * (receiver is not call.func) + [argument.value for argument in call.args]
    return (node.value for node in given if isinstance(node, cst.Name))
