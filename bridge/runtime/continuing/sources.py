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

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(it) for it in ("stdlib", "purelib", "platlib")})
_EPOCHS = re.compile(
    r"((n|nb|num|max|total|train|training)_?)?epochs|(n|nb|num|max|total)_?epoch|epochs?_(num|count)"
    r"|(get_|imposed_)?stage(_epoch)?_len|(imposed|own)_epochs",
    re.IGNORECASE,
)
_READ_THE_MACHINE = {
    *("time", "time_ns", "perf_counter", "monotonic", "process_time", "now", "utcnow", "today"),
    *(
        "default_timer",
        "strftime",
        "getpid",
        "gethostname",
        "uuid4",
        "mkdtemp",
        "cpu_count",
        "get_utcnow_time",
    ),
}
_READ_THE_ENVIRONMENT = {"environ", "getenv", "exists", "isfile", "is_file"}
_CONFIG_FILE = re.compile(r".*(\.(ya?ml|toml|ini|cfg)|(conf|cfg|param|setting)[^/]*\.json)", re.I)
_KILL = {"kill", "killpg", "_exit", "abort", "raise_signal"}
_PASS_ON = (
    "int",
    "str",
    "bool",
    "print",
    "format",
    "open",
    "exit",
    "sleep",
    "getattr",
    "len",
    "range",
)
_RUNNERS = ("runner", "state", "self")
_REST = "its top level"


def counts_epochs(name: str) -> bool:
    """Whether a variable, a key or a flag of this name holds the length of a training."""
    last = re.split(r"[/.]", name)[-1].strip("-_").replace("-", "_")
    return last == "EPOCH" or _EPOCHS.fullmatch(last) is not None


def is_library_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
    is_installed = file.startswith(_LIBRARY_FOLDERS) or "-packages" in file
    return name != "__main__" and (is_installed or name.split(".")[0] in sys.stdlib_module_names)


def is_project_module(name: Any) -> bool:
    is_ours = str(name).split(".")[0] in ("bridge", "catalyst")
    return isinstance(name, str) and not is_ours and not is_library_module(name)


@dataclass
class Source:
    """Comments, docstrings, layout and the number of epochs are no part of the digests."""

    digests: dict[str, str] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)
    from_machine: set[str] = field(default_factory=set)
    """Names that are set from a clock, the process or the host. Attributes start with a dot."""
    from_environment: set[str] = field(default_factory=set)
    in_formulas: set[str] = field(default_factory=set)
    """Operands, and arguments of functions that compute."""
    may_stop: set[str] = field(default_factory=set)
    """The names in the conditions of a `raise`, and all those of a file that kills its process."""
    computes_with_epochs: bool = False

    def add(self, other: "Source") -> None:
        for name in ("texts", "from_machine", "from_environment", "in_formulas", "may_stop"):
            getattr(self, name).update(getattr(other, name))
        self.computes_with_epochs |= other.computes_with_epochs


@functools.cache
def read(file: str) -> Source:
    """As it first was: a file may be edited while it runs."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import has given them
            tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return Source()
    source = Source()
    for node in ast.walk(tree):
        _note(node, source)
    if (names := _names_in(tree)) & _KILL:
        source.may_stop |= names
    parts: dict[str, str] = {}
    for node in tree.body:
        name = f"`{node.name}`" if hasattr(node, "name") else _REST
        parts[name] = parts.get(name, "") + ast.unparse(node)
    source.digests = {name: digest(it) for name, it in parts.items()}
    return source


def _note(node: ast.AST, source: Source) -> None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        source.texts.add(node.value)
    elif isinstance(node, ast.BinOp):
        source.in_formulas.update(map(_name_of, (node.left, node.right)))
        source.computes_with_epochs |= any(map(_is_the_runners_length, (node.left, node.right)))
    elif isinstance(node, ast.Call) and _computes(node):
        source.in_formulas.update(map(_name_of, [*node.args, *(it.value for it in node.keywords)]))
    elif isinstance(node, ast.If) and any(map(_stops, node.body)):
        source.may_stop |= _names_in(node.test)
    elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
        del node.body[0]
    for name, value in _bindings(node):
        if counts_epochs(name) and isinstance(value, ast.Constant) and type(value.value) is int:
            value.value = 0
        mentioned = _names_in(value)
        is_read = not isinstance(value, ast.Call) or _is_conversion(value)
        if is_read and mentioned & _READ_THE_MACHINE:
            source.from_machine.add(name)
        if is_read and mentioned & _READ_THE_ENVIRONMENT:
            source.from_environment.add(name)


def _is_conversion(call: ast.Call) -> bool:
    """Unlike `Net(depth, started=time.time())`, whose other arguments are settings."""
    return not _name_of(call.func)[:1].isupper()


def _computes(call: ast.Call) -> bool:
    return _is_conversion(call) and _name_of(call.func) not in (*_KILL, *_PASS_ON)


def _stops(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Raise) or bool(_names_in(statement) & {"exit", "sleep"})


def _is_the_runners_length(node: ast.AST) -> bool:
    is_of_runner = isinstance(node, ast.Attribute) and _name_of(node.value) in _RUNNERS
    return is_of_runner and _name_of(node) in ("num_epochs", "stage_epoch_len")


def _names_in(tree: ast.AST) -> set[str]:
    return set(map(_name_of, ast.walk(tree)))


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a node gives to expressions."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            names, values = (getattr(it, "elts", [it]) for it in (target, node.value))
            values = values if len(values) == len(names) else [node.value] * len(names)
            dots = ("." * isinstance(it, ast.Attribute) + _name_of(it) for it in names)
            yield from zip(dots, values, strict=True)
    elif isinstance(node, ast.Dict):
        keys = (str(getattr(it, "value", "")) for it in node.keys)
        yield from zip(keys, node.values, strict=True)
    elif isinstance(node, ast.Call):
        flags = [str(it.value) for it in node.args if isinstance(it, ast.Constant)]
        for keyword in node.keywords:
            names = flags if keyword.arg == "default" else [keyword.arg or ""]
            if keyword.arg == "epochs" and "Callback" in _name_of(node.func):
                continue  # those in which it acts
            yield from ((f".{it}", keyword.value) for it in names)
    elif isinstance(node, ast.FunctionDef):
        defaults = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
        yield from ((argument.arg, it) for argument, it in defaults)
        returns = (it for it in node.body if isinstance(it, ast.Return))
        yield from ((node.name, it.value) for it in returns if it.value)


def imported_files() -> dict[str, str]:
    """Those of the project, by the names of their modules."""
    return _imported_files(len(sys.modules), sys.modules["__main__"])


@functools.lru_cache(maxsize=1)
def _imported_files(*_: object) -> dict[str, str]:
    """The arguments tell when to look again."""
    files = {
        name: getattr(it, "__dict__", {}).get("__file__") for name, it in [*sys.modules.items()]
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


def describe() -> dict[str, Any]:
    return {
        name: {"file": os.path.relpath(file, FIRST_FOLDER), "digests": read(file).digests}
        for name, file in imported_files().items()
    }


def config_files(texts: Iterable[str]) -> dict[str, str]:
    """The digests of those that these texts name, for a script that reads its own."""
    names = (it for it in texts if _CONFIG_FILE.fullmatch(it) and os.path.isfile(it))
    return {it: digest(Path(it).read_bytes().decode("latin-1")) for it in names}


def changes_since(described: Mapping[str, Any]) -> list[str]:
    """A module that training imported later is looked for where it was."""
    files, changes = imported_files(), []
    for name, then in described.items():
        file = files.get(name) or os.path.join(FIRST_FOLDER, then["file"])
        now = read(file).digests if os.path.isfile(file) else then["digests"]
        parts = [it for it in {**then["digests"], **now} if then["digests"].get(it) != now.get(it)]
        changes += [f"{then['file']}: {', '.join(parts)}"] if parts else []
    return changes
