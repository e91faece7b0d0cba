"""Questions that only the text of the project's code can answer.

Names are matched by spelling, across all files. An attribute or a key starts with a dot.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType

from bridge.runtime.continuing import sources
from bridge.runtime.continuing.sources import KILLS, called_in, name_of, names_in

_STOPS = {*KILLS, "exit", "sleep"}
_REPORTS = {"print", "debug", "info", "warning", "warn", "error"}
_CONVERSIONS = {"int", "float", "str", "bool", "get", "getenv", "split", "strip", "lower"}
_SEEDS = {"manual_seed", "set_global_seed", "seed_everything", "set_seed", "set_rng_state"}
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.GeneratorExp)


def nodes() -> Iterator[ast.AST]:
    for file in sources.imported_files().values():
        yield from ast.walk(sources.read(file).tree)


def functions() -> list[ast.FunctionDef]:
    return [node for node in nodes() if isinstance(node, ast.FunctionDef)]


def reachable(names: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges.get(name, ())
    return found


class Usage:
    """Which names the project's functions use for more than stopping the process or reporting."""

    def __init__(self) -> None:
        definitions = [node for node in nodes() if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        self._stops = _STOPS | {node.name for node in definitions if called_in(node) & KILLS}
        doing_more = {node.name for node in definitions if not self._is_stop(node.body)}
        self._stops |= {node.name for node in definitions} - doing_more
        self._copied_from: defaultdict[str, set[str]] = defaultdict(set)
        used: set[str] = set()
        for node in nodes():
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                used.update(self._uses(node, may_kill=bool(called_in(node) & self._stops)))
        self._used = reachable(used, self._copied_from)

    def __contains__(self, name: str) -> bool:
        """A global may also be read as its module's attribute."""
        return name in self._used or f".{name}" in self._used

    def _is_stop(self, body: list[ast.stmt]) -> bool:
        if len(body) == 1 and isinstance(body[0], ast.If):
            return self._is_stop(body[0].body) and not body[0].orelse
        simple = (statement for statement in body if not hasattr(statement, "body"))
        return any(isinstance(line, ast.Raise) or names_in(line) & self._stops for line in simple)

    def _uses(self, node: ast.AST, may_kill: bool) -> Iterator[str]:
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if isinstance(node, ast.Raise | ast.Assert) or self._is_harmless_call(node):
            return
        if isinstance(node, ast.If):
            is_guard = may_kill and ast.unparse(node.body[0]) == "return"
            children = node.orelse if is_guard or self._is_stop(node.body) else children
        elif isinstance(node, ast.Assign | ast.AugAssign) and called_in(node) <= _CONVERSIONS:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if all(names := [_own_variable(target) for target in targets]):
                for name in names:
                    self._copied_from[name].update(self._uses(node.value, may_kill))
                return
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield "." * isinstance(node, ast.Attribute) + name_of(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield f".{node.value}"
        for child in children:
            yield from self._uses(child, may_kill)

    def _is_harmless_call(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        modes = (str(getattr(argument, "value", "")) for argument in node.args[1:2])
        writes = name_of(node.func) == "open" and any(mode[:1] in ("w", "a") for mode in modes)
        return writes or name_of(node.func) in self._stops | _REPORTS


def _own_variable(target: ast.AST) -> str:
    """The variable or the attribute of `self` that is assigned, or "" for anything else."""
    if isinstance(target, ast.Subscript):
        return _own_variable(target.value)
    if isinstance(target, ast.Attribute):
        return f".{target.attr}" if name_of(target.value) == "self" else ""
    return name_of(target)


def call_sites() -> Iterator[tuple[str, int]]:
    """The files and lines of the project that are on the stack, innermost first."""
    files = set(sources.imported_files().values())
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename in files:
            yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def enclosing_loop() -> ast.AST | None:
    """The innermost loop of the project that has led to this call."""
    for file, line in call_sites():
        loops = (node for node in ast.walk(sources.read(file).tree) if isinstance(node, _LOOPS))
        if around := [loop for loop in loops if loop.lineno <= line <= (loop.end_lineno or 0)]:
            return around[-1]
    return None


def is_in_unseeded_loop() -> bool:
    """If so, this training's first weights depend on which passes of the loop ran before it."""
    if (loop := enclosing_loop()) is None:
        return False
    calls: defaultdict[str, set[str]] = defaultdict(set)
    for function in functions():
        if loop not in ast.walk(function):  # `runner.train` is not the `train` around the loop
            calls[function.name] |= called_in(function)
    return not reachable(called_in(loop), calls) & _SEEDS


def may_skip_trainings() -> bool:
    """Whether the calling code looks at the disk, as it must to know what is finished."""
    looks = {*sources.FILE_TESTS, "isdir", "is_dir", "glob", "listdir", "iterdir"}
    trees = (sources.read(file).tree for file, _ in call_sites())
    skips = any(isinstance(node, ast.Continue) for node in ast.walk(enclosing_loop() or ast.Pass()))
    return skips or any(called_in(tree) & looks for tree in trees)


def unseeded_generator() -> str | None:
    """A call that makes a generator from the system's entropy."""
    for node in nodes():
        if isinstance(node, ast.Call) and not (node.args or node.keywords):
            makers = ("default_rng", "RandomState", "Random", "SystemRandom", "seed")
            if name_of(node.func) in makers:
                return ast.unparse(node)
    return None
