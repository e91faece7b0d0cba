"""Telling a script's own time limit from an early stop. Both set `need_early_stop`."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from bridge.runtime.continuing import analysis, sources
from bridge.runtime.continuing.sources import name_of, names_in

_FLAGS = ("need_early_stop", "early_stop")  # the second is that of 19.x
_SIGNAL = "a signal"
_OUTSIDE_CAUSES = {*sources.CLOCKS, *sources.FILE_TESTS, _SIGNAL}


class TimeLimitWatch:
    """Notes when a line that depends on a clock, a file or a signal sets the stop flag.

    Until `close` it is a descriptor on the class of `state`. It has no `__get__`, so the flag is
    still read from the instance. A project without such a line gets no descriptor.
    """

    def __init__(self, state: object) -> None:
        self.has_stopped = False
        self._lines, self._class = set(_stops_from_outside()), type(state)
        self._flag = next((name for name in _FLAGS if name in getattr(state, "__dict__", ())), "")
        self._is_installed = bool(self._lines and self._flag)
        if self._is_installed:
            self._replaced = vars(self._class).get(self._flag, self)
            setattr(self._class, self._flag, self)

    def __set__(self, state: object, value: object) -> None:
        if value and not vars(state).get(self._flag):
            self.has_stopped |= next(analysis.call_sites(), None) in self._lines
        vars(state)[self._flag] = value

    def close(self) -> None:
        if self._is_installed and self._replaced is self:
            delattr(self._class, self._flag)
        elif self._is_installed:
            setattr(self._class, self._flag, self._replaced)
        self._is_installed = False


def _stops_from_outside() -> Iterator[tuple[str, int]]:
    """The files and lines that set the flag because of something other than the training."""
    files = sources.imported_files().values()
    stopping = [file for file in files if sources.read(file).assigned_attributes & {*_FLAGS}]
    inputs = _inputs_of_names() if stopping else {}
    for file in stopping:
        for function in ast.walk(sources.read(file).tree):
            for line, names in _stops_in(function) if isinstance(function, ast.FunctionDef) else ():
                if analysis.reachable(names, inputs) & _OUTSIDE_CAUSES:
                    yield file, line


def _stops_in(function: ast.FunctionDef) -> Iterator[tuple[int, set[str]]]:
    """Each line that sets the flag, with the names that decide whether it runs and what it sets."""
    branches = [node for node in ast.walk(function) if isinstance(node, ast.If)]
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if name_of(target) in _FLAGS:
                tests = [branch.test for branch in branches if _decides(branch, node.lineno)]
                names = {f"def {function.name}"}.union(*map(names_in, [node.value, *tests]))
                yield node.lineno, names - {*_FLAGS}


def _decides(branch: ast.If, line: int) -> bool:
    returns = isinstance(branch.body[-1], ast.Return)
    return branch.lineno <= line and (returns or line <= (branch.end_lineno or 0))


def _inputs_of_names() -> dict[str, set[str]]:
    """What each variable, attribute and function result is computed from."""
    inputs: defaultdict[str, set[str]] = defaultdict(set)
    handlers: set[str] = set()
    for node in analysis.nodes():
        for name, value in sources.bindings(node):
            if isinstance(node, ast.stmt) and not sources.is_construction(value):
                inputs[name.lstrip(".")] |= names_in(value)
        if isinstance(node, ast.AugAssign):
            inputs[name_of(node.target)] |= names_in(node.value)
        if isinstance(node, ast.Call) and name_of(node.func) in ("signal", "Timer"):
            handlers.update(map(name_of, node.args[1:]))
    for handler in (function for function in analysis.functions() if function.name in handlers):
        assigned = (name for node in ast.walk(handler) for name, _ in sources.bindings(node))
        for name in (f"def {handler.name}", *assigned):
            inputs[name.lstrip(".")].add(_SIGNAL)
    for name in ("self", "runner", "state"):  # these lead to everything
        inputs.pop(name, None)
    return inputs
