"""The files and folders that a project's source may write, which a brief run need not reach."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator

from bridge.verification.projects import Setting

_WRITES_ARGUMENT = re.compile(
    r"_?(im)?(save|write|dump|export)\w*|to_(csv|parquet|pickle|hdf|json|feather|excel)|tofile"
    r"|remove|rename|rmtree|copy2?|copyfile|copytree|move|makedirs|connect|FileHandler"
)
_WRITES_RECEIVER = {"write_text", "write_bytes", "touch", "mkdir", "unlink", "open"}
_OPENS = {"open", "File", "memmap", "open_memmap", "HDFStore", "ZipFile"}
_WRITING_MODE = re.compile(r"[wax][bt+]*|r[bt]?\+b?")
_BUILDS_PATH = {
    *("Path", "join", "joinpath", "str", "format"),
    *("with_suffix", "resolve", "abspath", "expanduser"),
}


def written_paths(sources: Iterable[bytes], settings: Iterable[Setting]) -> set[str]:
    """The literals and the values of settings that reach a call which writes."""
    texts: set[str] = set()
    variables: set[str] = set()
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):
            for node in _origins_of_targets(ast.parse(source)):
                if isinstance(node, ast.Constant):
                    texts.add(str(node.value))
                else:
                    variables.add(_name_of(node))
    keys = texts | variables
    return texts | {value for key, value in settings if key in keys and isinstance(value, str)}


def _origins_of_targets(module: ast.Module) -> Iterator[ast.AST]:
    """Follow each written path back through the assignments of its function and its module."""
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    shared = [(target, value) for target, value in _assignments(module) if "." in target]
    for statement in module.body:
        shared += [] if hasattr(statement, "name") else _assignments(statement)
    top_level = [statement for statement in module.body if not hasattr(statement, "name")]
    for scope in (*functions, *top_level):
        assignments, seen = [*shared, *_assignments(scope)], set()
        waiting = [path for call in ast.walk(scope) for path in _written_by(call)]
        while waiting:
            for node in _parts_of_path(waiting.pop()):
                yield node
                if (spelling := ast.unparse(node)) not in seen:
                    seen.add(spelling)
                    waiting += (value for target, value in assignments if target == spelling)


def _assignments(scope: ast.AST) -> list[tuple[str, ast.AST]]:
    """A parameter's default counts too."""
    found: list[tuple[str, ast.AST]] = []
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign):
            found += ((ast.unparse(target), node.value) for target in node.targets)
            names, values = (getattr(side, "elts", ()) for side in (node.targets[0], node.value))
            found += zip(map(ast.unparse, names), values, strict=False)
        elif isinstance(node, ast.arguments):
            parameters = (parameter.arg for parameter in reversed(node.args))
            found += zip(parameters, reversed(node.defaults), strict=False)
    return found


def _written_by(call: ast.AST) -> list[ast.AST]:
    if not isinstance(call, ast.Call):
        return []
    name, arguments = _name_of(call.func), [*call.args, *(named.value for named in call.keywords)]
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    literals = (str(node.value) for node in arguments if isinstance(node, ast.Constant))
    if name in _OPENS and not any(map(_WRITING_MODE.fullmatch, literals)):
        return []
    is_written = name in _OPENS or name == "mkdir" or _WRITES_ARGUMENT.fullmatch(name)
    return [*(arguments if is_written else ()), *(receiver if name in _WRITES_RECEIVER else ())]


def _parts_of_path(node: ast.AST) -> Iterator[ast.AST]:
    """The literals and variables that it is made of. What other calls return is no path."""
    if isinstance(node, ast.Constant | ast.Name | ast.Attribute):
        yield node
    elif not isinstance(node, ast.Call):
        for child in ast.iter_child_nodes(node):
            yield from _parts_of_path(child)
    elif _name_of(node.func) in _BUILDS_PATH:
        for part in (*node.args, *ast.iter_child_nodes(node.func)):
            yield from _parts_of_path(part)


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
