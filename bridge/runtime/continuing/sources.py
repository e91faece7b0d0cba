"""The project's own source files: a digest of each definition, and what their text tells."""

import ast
import functools
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.base.secrets import digest
from bridge.settings import FIRST_FOLDER

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_EPOCHS = re.compile(
    r"((n|nb|num|max|total|train|training)_?)?epochs|(n|nb|num|max|total)_?epoch|epochs?_(num|count)"
    r"|(get_|imposed_)?stage(_epoch)?_len|(imposed|own)_epochs",
    re.IGNORECASE,
)
CLOCKS = {
    *("time", "time_ns", "perf_counter", "monotonic", "process_time", "default_timer"),
    *("now", "utcnow", "today", "strftime", "get_utcnow_time"),
}
FILE_TESTS = {"exists", "isfile", "is_file"}
_READ_THE_MACHINE = {*CLOCKS, "getpid", "gethostname", "uuid4", "mkdtemp", "cpu_count"}
_READ_THE_ENVIRONMENT = {"environ", "getenv", *FILE_TESTS}
_CONFIG_FILE = re.compile(r".*(\.(ya?ml|toml|ini|cfg)|(conf|cfg|param|setting)[^/]*\.json)", re.I)
KILLS = {"kill", "killpg", "_exit", "abort", "raise_signal"}
_NOT_COMPUTING = {
    *("int", "str", "bool", "len", "range", "getattr"),
    *("print", "format", "open", "exit", "sleep", *KILLS),
}
_RUNNERS = ("runner", "state", "self")
_TOP_LEVEL = "its top level"


def names_epoch_count(name: str) -> bool:
    """Whether a variable, a key or a flag of this name holds the length of a training."""
    last = re.split(r"[/.]", name)[-1].strip("-_").replace("-", "_")
    return last == "EPOCH" or _EPOCHS.fullmatch(last) is not None


def is_library_module(name: str) -> bool:
    """One without a file, such as `torch.backends.cudnn`, goes by its top-level package."""
    modules = (sys.modules.get(name), sys.modules.get(name.partition(".")[0]))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    file = next(filter(None, files), "")
    is_installed = file.startswith(_LIBRARY_FOLDERS) or "-packages" in file
    return name != "__main__" and (is_installed or name.split(".")[0] in sys.stdlib_module_names)


def is_project_module(name: Any) -> bool:
    is_ours = str(name).split(".")[0] in ("bridge", "catalyst")
    return isinstance(name, str) and not is_ours and not is_library_module(name)


@dataclass
class Source:
    """What one file's text tells, or with `add` that of several."""

    tree: ast.AST = field(default_factory=ast.Pass)
    digests: dict[str, str] = field(default_factory=dict)
    """Of each definition, without comments, docstrings, layout and the number of epochs."""
    texts: set[str] = field(default_factory=set)
    """The string literals."""
    assigned_attributes: set[str] = field(default_factory=set)
    assigned_paths: set[tuple[str, ...]] = field(default_factory=set)
    """The targets of assignments such as `a.b.c = 1`, split at the dots."""
    assigned_on_classes: set[str] = field(default_factory=set)
    """The attributes that are assigned on `type(x)` or `x.__class__`."""
    aliases: dict[str, set[str]] = field(default_factory=dict)
    """The dotted names that imports and plain assignments give another name."""
    from_machine: set[str] = field(default_factory=set)
    """Names that are set from a clock, the process or the host. Attributes start with a dot."""
    from_environment: set[str] = field(default_factory=set)
    in_formulas: set[str] = field(default_factory=set)
    """Operands, and arguments of functions that compute."""
    may_stop: set[str] = field(default_factory=set)
    """The names in the conditions of a `raise`, and all those of a file that kills its process."""
    computes_with_epochs: bool = False

    def add(self, other: "Source") -> None:
        for name, names in vars(other).items():
            if isinstance(names, set):
                getattr(self, name).update(names)
        self.computes_with_epochs |= other.computes_with_epochs


@functools.cache
def read(file: str) -> Source:
    """Cached, since a file may be edited while it runs."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import has given them
            tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return Source()
    source = Source(tree)
    for node in ast.walk(tree):
        _note(node, source)
        _note_assignment(node, source)
    if (names := names_in(tree)) & KILLS:
        source.may_stop |= names
    parts: dict[str, str] = {}
    for node in tree.body:
        name = f"`{node.name}`" if hasattr(node, "name") else _TOP_LEVEL
        parts[name] = parts.get(name, "") + ast.unparse(node)
    source.digests = {name: digest(code) for name, code in parts.items()}
    return source


def _note(node: ast.AST, source: Source) -> None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        source.texts.add(node.value)
    elif isinstance(node, ast.BinOp):
        source.in_formulas.update(map(name_of, (node.left, node.right)))
        source.computes_with_epochs |= any(map(_is_runner_epoch_count, (node.left, node.right)))
    elif isinstance(node, ast.Call) and _computes(node):
        source.in_formulas.update(
            map(name_of, [*node.args, *(keyword.value for keyword in node.keywords)])
        )
    elif isinstance(node, ast.If) and any(map(_stops, node.body)):
        source.may_stop |= names_in(node.test)
    elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
        del node.body[0]
    for name, value in bindings(node):
        if names_epoch_count(name) and isinstance(value, ast.Constant) and type(value.value) is int:
            value.value = 0
        mentioned = names_in(value)
        is_read = not is_construction(value)
        if is_read and mentioned & _READ_THE_MACHINE:
            source.from_machine.add(name)
        if is_read and mentioned & _READ_THE_ENVIRONMENT:
            source.from_environment.add(name)


def _note_assignment(node: ast.AST, source: Source) -> None:
    if isinstance(node, ast.Call) and name_of(node.func) == "setattr" and len(node.args) == 3:
        node = ast.Attribute(node.args[0], str(getattr(node.args[1], "value", "")), ast.Store())
    if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
        source.assigned_attributes.add(node.attr)
        if (holder := ast.unparse(node.value)).endswith("__class__") or holder.startswith("type("):
            source.assigned_on_classes.add(node.attr)
        else:
            source.assigned_paths.add((*holder.split("."), node.attr))
    elif isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            source.aliases.setdefault(alias.asname or name, set()).add(prefix + name)
    elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name | ast.Attribute):
        first, dot, rest = ast.unparse(node.value).partition(".")
        dotted = {start + dot + rest for start in source.aliases.get(first, ())}
        source.aliases.setdefault(name_of(node.targets[0]), set()).update(dotted)


def is_construction(node: ast.AST) -> bool:
    """`Net(depth, started=time.time())` gives an object, and not a value from a clock."""
    return isinstance(node, ast.Call) and name_of(node.func)[:1].isupper()


def _computes(call: ast.Call) -> bool:
    return not is_construction(call) and name_of(call.func) not in _NOT_COMPUTING


def _stops(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Raise) or bool(names_in(statement) & {"exit", "sleep"})


def _is_runner_epoch_count(node: ast.AST) -> bool:
    is_of_runner = isinstance(node, ast.Attribute) and name_of(node.value) in _RUNNERS
    return is_of_runner and name_of(node) in ("num_epochs", "stage_epoch_len")


def names_in(tree: ast.AST) -> set[str]:
    return set(map(name_of, ast.walk(tree))) - {""}


def called_in(tree: ast.AST) -> set[str]:
    return {name_of(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}


def name_of(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a node gives to expressions."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            names, values = (getattr(side, "elts", [side]) for side in (target, node.value))
            values = values if len(values) == len(names) else [node.value] * len(names)
            dots = ("." * isinstance(part, ast.Attribute) + name_of(part) for part in names)
            yield from zip(dots, values, strict=True)
    elif isinstance(node, ast.Dict):
        keys = (str(getattr(key, "value", "")) for key in node.keys)
        yield from zip(keys, node.values, strict=True)
    elif isinstance(node, ast.Call):
        flags = [
            str(argument.value) for argument in node.args if isinstance(argument, ast.Constant)
        ]
        for keyword in node.keywords:
            names = flags if keyword.arg == "default" else [keyword.arg or ""]
            if keyword.arg == "epochs" and "Callback" in name_of(node.func):
                continue  # the epochs in which a callback acts, not their number
            yield from ((f".{name}", keyword.value) for name in names)
    elif isinstance(node, ast.FunctionDef):
        defaults = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
        yield from ((argument.arg, default) for argument, default in defaults)
        returns = (statement for statement in node.body if isinstance(statement, ast.Return))
        yield from ((node.name, statement.value) for statement in returns if statement.value)


def imported_files() -> dict[str, str]:
    """The project's imported files, by module name."""
    return _imported_files(len(sys.modules), sys.modules["__main__"])


@functools.lru_cache(maxsize=1)
def _imported_files(*_: object) -> dict[str, str]:
    """The arguments only invalidate the cache."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__")
        for name, module in [*sys.modules.items()]
    }
    ours = os.path.join(Path(__file__).parents[2], "")
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and os.path.isabs(file)
        if not file.startswith(ours) and is_project_module(name) and name != "__mp_main__"
    }


def of_project() -> Source:
    whole = Source()
    for file in imported_files().values():
        whole.add(read(file))
    return whole


def digests_by_module() -> dict[str, Any]:
    return {
        name: {"file": os.path.relpath(file, FIRST_FOLDER), "digests": read(file).digests}
        for name, file in imported_files().items()
    }


def config_files(texts: Iterable[str]) -> dict[str, str]:
    """Digest the config files that these strings name, for a script that reads its own."""
    names = (text for text in texts if _CONFIG_FILE.fullmatch(text) and os.path.isfile(text))
    return {name: digest(Path(name).read_bytes().decode("latin-1")) for name in names}


def changes_since(stored: Mapping[str, Any]) -> list[str]:
    """Name the changed definitions. A module that is not imported yet is read from its path."""
    files, changes = imported_files(), []
    for name, then in stored.items():
        file = files.get(name) or os.path.join(FIRST_FOLDER, then["file"])
        now = read(file).digests if os.path.isfile(file) else then["digests"]
        parts = [
            part
            for part in {**then["digests"], **now}
            if then["digests"].get(part) != now.get(part)
        ]
        changes += [f"{then['file']}: {', '.join(parts)}"] if parts else []
    return changes
