"""Clues in a project's Python files: the names, arguments and fields that it uses."""

import ast
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from bridge.compat.detection.clues import Clue, distinct, having, taking, within
from bridge.releases import find

_MOST_FILES = 300
RUNNER_METHODS = ("train", "infer", "predict_loader", "evaluate_loader")

# Methods that subclasses write, and fields of the state or runner, with the releases that had them.
_METHODS = {
    "-21.12": "on_stage_start on_stage_end",
    "-20.10.1": "_batch2device",
    "20.4-20.12": "_handle_batch",
    "20.11-20.12": "_handle_device",
    "20.11-": "on_experiment_start on_experiment_end",
    "21.3-21.12": "get_stage_len",
    "21.3-": "handle_batch get_engine get_loggers",
}
_FIELDS = {
    "-20.1.1": "metrics",
    "-20.2.4": "need_backward early_stop stage_epoch epoch_log stage_epoch_log",
    "-20.12": "input output loader_name epoch",
    "20.1.3-20.2.4": "metric_manager",
    "20.3-20.12": "batch_in batch_out valid_metrics global_epoch stage_name",
    "20.3-": "batch_metrics loader_metrics epoch_metrics need_early_stop is_train_loader",
    "20.11-": "loader_key",
    "21.3-21.12": "stage_key stage_epoch_step global_epoch_step stage_epoch_len",
    "21.3-": "batch engine",
    "22.2-": "epoch_step batch_step sample_step experiment_metrics",
}
_ENGINE_FIELDS = {
    "21.3-21.12": "backward_loss optimizer_step sync_device sync_tensor rank world_size",
    "22.2-": "backward prepare unwrap_model process_index num_processes is_main_process",
}


def read_project(entry_files: Iterable[Path]) -> dict[Path, ast.Module]:
    """Return the files and the project's own modules that they import, as far as they parse."""
    waiting, modules = list(entry_files), {}
    roots = [*dict.fromkeys(file.parent for file in waiting), Path()]
    seen: set[Path] = set()
    while waiting and len(seen) < _MOST_FILES:
        path = waiting.pop(0)
        if path.is_file() and path.resolve() not in seen:
            seen.add(path.resolve())
            if (tree := _parse(path)) is not None:
                modules[path] = tree
                waiting += _imported_files(tree, path, roots)
    return modules


def _parse(path: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def files_of(dotted_name: str, roots: Iterable[Path]) -> list[Path]:
    """Return the files that importing a name could run."""
    parts = dotted_name.split(".")
    stems = [Path(root, *parts[:length]) for root in roots for length in range(1, len(parts) + 1)]
    return [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py"))]


def _imported_files(tree: ast.Module, path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            bases = [path.parent.joinpath(*[".."] * (level - 1))] if level else roots
            for alias in node.names:
                name = ".".join(filter(None, [module, alias.name]))
                if level or not name.startswith("catalyst."):
                    yield from files_of(name, bases)


def clues_in_code(modules: dict[Path, ast.Module]) -> list[Clue]:
    return distinct(clue for path, tree in modules.items() for clue in Reader(path, tree).clues())


def clues_beside(folder: Path) -> list[Clue]:
    """Return the clues in all scripts of a folder, which are taken for one project's."""
    is_shared = folder.resolve() in (Path.home(), Path(tempfile.gettempdir()).resolve())
    return [] if is_shared else clues_in_code(read_project(sorted(folder.glob("*.py"))))


def pins_in_code(modules: dict[Path, ast.Module]) -> Iterator[Clue]:
    """Yield a pin for each call such as `bridge.install("20.12")`."""
    for path, tree in modules.items():
        for given in releases_installed_in(tree):
            if isinstance(given, ast.Constant) and given.value:
                named = frozenset([find(str(given.value))])
                yield Clue(f"{path}:{given.lineno} installs it", named)


def releases_installed_in(tree: ast.Module) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("bridge"), "install"), arguments, keywords):
                yield from (*arguments, *(keyword.value for keyword in keywords))


class Reader:
    def __init__(self, path: Path, tree: ast.Module) -> None:
        self._path = path
        self._nodes = list(ast.walk(tree))
        self._imports = [imported for node in self._nodes for imported in _catalyst_imports(node)]
        self._aliases = {local: meaning for _, _, local, meaning in self._imports}
        self._starred = [name[:-2] for _, name, local, _ in self._imports if local == "*"]
        self._bound = set(map(_name_bound_by, self._nodes)) if self._starred else set()

    def clues(self) -> Iterator[Clue]:
        if not self._imports:
            return
        for node, name, _, _ in self._imports:
            yield self._of_name(node, name)
        for node in self._nodes:
            if isinstance(node, ast.Attribute):
                yield self._of_name(node, self.resolve(node) or "")
                yield from self._of_field(node, ("state", "runner"))
            elif isinstance(node, ast.Name) and (starred := self._from_star_import(node.id)):
                yield self._of_name(node, starred)
            elif isinstance(node, ast.Call):
                yield from self._of_call(node)
            elif isinstance(node, ast.ClassDef):
                yield from self._of_subclass(node)

    def _at(self, node: ast.AST) -> str:
        return f"{self._path}:{getattr(node, 'lineno', 1)}"

    def resolve(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        return self._aliases.get(node.id) or self._from_star_import(node.id)

    def _from_star_import(self, name: str) -> str | None:
        candidates = (f"{module}.{name}" for module in self._starred if name not in self._bound)
        return next(
            (
                candidate
                for candidate in candidates
                if having(candidate)[0] == candidate and having(candidate)[1]
            ),
            None,
        )

    def _of_name(self, node: ast.AST, name: str) -> Clue:
        known, releases = having(name)
        return Clue(f"{self._at(node)} uses `{known}`", releases)

    def _of_call(self, node: ast.Call) -> Iterator[Clue]:
        keywords = [keyword.arg for keyword in node.keywords if keyword.arg]
        positional = [argument for argument in node.args if not isinstance(argument, ast.Starred)]
        complete = len(keywords) + len(positional) == len(node.keywords) + len(node.args)
        method = getattr(node.func, "attr", None)
        if resolved := self.resolve(node.func):
            if "registry" in resolved.split("."):
                return  # `registry.Callback(...)` is not the class of that name
            name = resolved.rpartition(".")[2]
        elif method in RUNNER_METHODS and {"loaders", "loader", "datasets"} & set(keywords):
            name = f".{method}"
        else:
            return
        text = f"{self._at(node)} calls `{name.lstrip('.')}` with these arguments"
        yield Clue(text, taking(name, len(positional), keywords, complete))

    def _of_subclass(self, node: ast.ClassDef) -> Iterator[Clue]:
        bases = list(filter(None, map(self.resolve, node.bases)))
        for member in node.body if bases else ():
            if isinstance(member, ast.FunctionDef):
                yield from _clues_in_table(_METHODS, member.name, f"{self._at(member)} defines")
        if any(base.endswith("Runner") for base in bases):
            own = {
                child.attr
                for child in ast.walk(node)
                if isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Store)
            }
            for inner in ast.walk(node):
                if isinstance(inner, ast.Attribute) and inner.attr not in own:
                    yield from self._of_field(inner, ("self",))

    def _of_field(self, node: ast.Attribute, owners: tuple[str, ...]) -> Iterator[Clue]:
        owner = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
        table = _FIELDS if owner in owners else _ENGINE_FIELDS if owner == "engine" else {}
        yield from _clues_in_table(table, node.attr, f"{self._at(node)} uses the field")


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return (
        getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "arg", None)
    )


def _clues_in_table(table: dict[str, str], name: str, start: str) -> Iterator[Clue]:
    for spans, names in table.items():
        if name in names.split():
            yield Clue(f"{start} `{name}`", within(spans))


def _catalyst_imports(node: ast.AST) -> Iterator[tuple[ast.AST, str, str, str]]:
    """Yield each import's statement, imported name, bound name, and what that name refers to."""
    if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
        for alias in node.names:
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if name.partition(".")[0] == "catalyst":
                binds_package = isinstance(node, ast.Import) and not alias.asname
                local = "catalyst" if binds_package else alias.asname or alias.name
                yield node, name, local, "catalyst" if binds_package else name
