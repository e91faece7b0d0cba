"""A built-in callback that is made away from its `train` call leaves a `Ported` in its place.

That hands its variable arguments on, and lets the call check that it has the same callbacks.
"""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import libcst as cst

from bridge.callbacks.base import BaseCallback
from bridge.migration.draft import NotPlainError
from bridge.migration.scripts.files import File, called_name
from bridge.migration.scripts.layout import constant
from bridge.migration.scripts.running import Invocation
from bridge.migration.scripts.sites import Given, arguments_of

_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


class Placeholders:
    def __init__(self, files: Mapping[Path, File], package: str) -> None:
        self._files, self._package = files, package
        self._labels: dict[cst.Call, str] = {}
        self.dissolved: set[cst.Call] = set()
        """Those that go with their `train` call."""

    def label(self, made: Invocation) -> str:
        file, call = self._find(made)
        if call not in self._labels:
            name = called_name(call)
            count = sum(label.partition(" ")[0] == name for label in self._labels.values())
            self._labels[call] = f"{name} {count + 1}" if count else name
            self._rewrite(file, call, made)
        return self._labels[call]

    def replace_the_unused(self, provided: Collection[str]) -> None:
        """A run that hands one of these to a training is stopped by that call's check."""
        for file in self._files.values():
            for call in file.source.find(cst.Call):
                kind, name = file.catalysts(call.func), called_name(call)
                is_member = isinstance(kind, type) and (
                    issubclass(kind, BaseCallback) or name.endswith("Logger")
                )
                if (
                    is_member
                    and name not in provided
                    and call not in {*self._labels, *self.dissolved}
                ):
                    function = cst.Name(file.imported(f"{self._package}.guards.NotPorted"))
                    file.edits.change(call, partial(_with_label, function, name))

    def arguments(self, made: Invocation, holder: str) -> list[Given]:
        """As expressions at the `train` call, where `holder` is the placeholder."""
        file, call = self._find(made)
        return [
            Given(one.name, one.value, None, self._code(file, one, holder), one.is_constant)
            for one in arguments_of(file, call, made)
        ]

    @staticmethod
    def _code(file: File, given: Given, holder: str) -> str:
        return constant(given.value) if file.is_literal(given.node) else f"{holder}.{given.name}"

    def _find(self, made: Invocation) -> tuple[File, cst.Call]:
        what = f"the `{made.callee.__name__}`"
        if (file := self._files.get(made.file)) is None:
            advice = "Make it in your own code, and migrate again."
            raise NotPlainError(f"{what} that a library has made", advice=advice)
        calls = file.calls_at(made.line, lambda call: file.catalysts(call.func) is made.callee)
        if len(calls) != 1 or any(argument.star for argument in calls[0].args):
            advice = "Call the class by name, on a line of its own and without `**`."
            raise NotPlainError(f"{what} that is made here", file.lines(*[made.line] * 2), advice)
        return file, calls[0]

    def _rewrite(self, file: File, call: cst.Call, made: Invocation) -> None:
        arguments = arguments_of(file, call, made)
        function = cst.Name(file.imported(f"{self._package}.guards.Ported"))
        label = cst.Arg(cst.SimpleString(constant(self._labels[call])))

        def placeholder(new: Any) -> cst.Call:
            kept = [
                cst.Arg(argument.value, cst.Name(given.name), _TIGHT)
                for given, argument in zip(arguments, new.args, strict=True)
                if not file.is_literal(given.node)
            ]
            return cst.Call(function, [label, *kept], lpar=new.lpar, rpar=new.rpar)

        file.edits.change(call, placeholder)


def _with_label(function: cst.Name, label: str, call: cst.Call) -> cst.Call:
    return call.with_changes(
        func=function, args=[cst.Arg(cst.SimpleString(constant(label))), *call.args]
    )
