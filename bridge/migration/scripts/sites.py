"""A call that starts a Trainer, and the expressions that it is given."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.code.commas import comments_in
from bridge.migration.draft import NotPlainError
from bridge.migration.scripts.files import File
from bridge.migration.scripts.layout import constant, operand, outdented
from bridge.migration.scripts.running import Invocation, Observed

_CONDITIONAL = (cst.Lambda, cst.BaseComp, cst.IfExp, cst.BooleanOperation)
_SPELL_OUT = "Write its arguments out by name, and migrate again."


@dataclass(frozen=True)
class Given:
    """A value as it was observed, and its expression: a node of the call's file, or else text."""

    name: str
    value: Any
    node: Any = None
    code: str = ""
    is_constant: bool = False


@dataclass(eq=False)
class Site:
    file: File
    call: Any
    observed: list[Observed] = field(default_factory=list)
    _variables: dict[Any, str] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return str(self.call.func.attr.value)

    @property
    def receiver(self) -> Any:
        return self.call.func.value

    @property
    def place(self) -> str:
        return self.file.place(self.call)

    @property
    def statement(self) -> Any:
        return self.file.source.statement_of(self.call)

    def check_position(self) -> None:
        source = self.file.source
        is_line = isinstance(source.parents[self.statement], cst.SimpleStatementLine)
        outward = list(source.ancestors(self.call))
        inside = outward[: outward.index(self.statement)]
        if not is_line or any(isinstance(outer, _CONDITIONAL) for outer in inside):
            advice = "Give the call a line of its own, and migrate again."
            raise NotPlainError(f"`{self.method}` inside another statement", self.place, advice)

    def text(self, given: Given) -> str:
        """An expression that may be evaluated again. One with a call gets a variable."""
        if given.node is None:
            return given.code
        if isinstance(given.node, cst.Lambda) or not self.file.has_calls(given.node):
            return self.file.inline(given.node)
        return self.variable(given.node, given.name)

    def variable(self, node: Any, wish: str, name: str = "") -> str:
        if node not in self._variables:
            count = sum(one.rstrip("_0123456789") == wish for one in self._variables.values())
            self._variables[node] = name or self.file.new_name(wish, count)
        return self._variables[node]

    def opening(self) -> Iterator[str]:
        """The comments that stood between the arguments, and the variables in their order."""
        source = self.file.source
        moved = set(comments_in(*self._variables))
        yield from (one.value for one in comments_in(self.call) if one not in moved)
        for node in sorted(self._variables, key=source.start):
            is_below = source.start(node)[0] > source.start(self.call)[0]
            value = self.file.edited(node)
            value = outdented(value) if is_below else value
            code = source.code(value)
            is_closed = "\n" not in code or matchers.matches(
                value, matchers.Call(matchers.Name() | matchers.Attribute(matchers.Name()))
            )
            is_closed = is_closed or isinstance(value, cst.Dict | cst.List)
            yield f"{self._variables[node]} = {code if is_closed else f'({code})'}"

    def arguments(self, call: cst.Call, made: Invocation, conditions: list[str]) -> list[Given]:
        """Of this call, or of one among its arguments. The keys of a `**` become a condition."""
        found = arguments_of(self.file, call, made)
        stars = [argument.value for argument in call.args if argument.star]
        if not stars:
            return found
        named = {given.name for given in found}
        rest = {name: value for name, value in made.kwargs.items() if name not in named}
        mapping = operand(self.text(Given("arguments", rest, stars[0])))
        conditions.append(f"sorted({mapping}) == {constant(sorted(rest))}")
        entries = (Given(key, rest[key], code=f"{mapping}[{constant(key)}]") for key in rest)
        return [*found, *entries]


def arguments_of(file: File, call: cst.Call, made: Invocation) -> list[Given]:
    """Those that are written out, by their parameters' names."""
    stars = [argument.star for argument in call.args if argument.star]
    parameters = inspect.signature(made.callee).parameters.values()
    names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if stars not in ([], ["**"]) or len(made.args) > len(names):
        raise NotPlainError("arguments that cannot be told apart", file.place(call), _SPELL_OUT)
    values = dict(zip(names, made.args, strict=False)) | made.kwargs
    written = (
        (argument.keyword.value if argument.keyword else names[index], argument.value)
        for index, argument in enumerate(call.args)
        if not argument.star
    )
    return [
        Given(name, values.get(name), node, is_constant=file.is_constant(node, values.get(name)))
        for name, node in written
    ]
