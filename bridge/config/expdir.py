"""Importing a project's experiment folder as Catalyst did."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from bridge.config.templates import RENDER_IT, template_in
from bridge.errors import ConfigError


@dataclass
class _ImportedExpdir:
    """The expdir whose modules are in `sys.modules`, and whose folders are on `sys.path`."""

    folder: Path | None = None
    is_kept: bool = False


_imported = _ImportedExpdir()


@contextlib.contextmanager
def keeping_imported() -> Iterator[None]:
    """For a run in a copy of the working folder, which must not run the project's imports again."""
    _imported.is_kept = _imported.folder is not None
    try:
        yield
    finally:
        _imported.is_kept = False


def import_module(expdir: str | os.PathLike[str]) -> ModuleType:
    """Import a folder as a package, with it and its parent on the path for sibling imports."""
    folder = (_imported.is_kept and _imported.folder) or Path(os.path.abspath(expdir))
    entry = folder / "__init__.py"
    if not entry.is_file():
        problem, fix = missing_expdir(expdir, folder)
        raise ConfigError(problem, fix=fix)
    if _imported.folder != folder:
        if _imported.folder is not None:
            _forget(_imported.folder)
        _imported.folder = folder
        sys.path[:0] = _path_entries(folder)
        importlib.invalidate_caches()
    known = sys.modules.get(folder.name)
    if known is not None and _lies_in(known, folder):
        return known
    spec = importlib.util.spec_from_file_location(folder.name, entry)
    assert spec is not None and spec.loader is not None
    module = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[folder.name]
        raise
    return module


def missing_expdir(expdir: object, folder: Path) -> tuple[str, str]:
    """Return the problem and the fix for an expdir that cannot be imported."""
    if folder.is_dir():
        fix = "add one that imports the project's classes, or name another folder"
        return f"the expdir `{expdir}` has no __init__.py", fix
    fix = RENDER_IT if template_in(expdir) else "run from the project's folder, or pass --expdir"
    return f"the expdir `{expdir}` is not in {Path.cwd()}", fix


def _path_entries(folder: Path) -> list[str]:
    return [str(folder.parent), str(folder)]


def _forget(folder: Path) -> None:
    """Unload a project's modules, since the next project's package may also be called `src`."""
    own = {folder.name, *(entry.name.removesuffix(".py") for entry in folder.glob("*"))}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in own and _lies_in(module, folder):
            del sys.modules[name]
    for entry in _path_entries(folder):
        if entry in sys.path:
            sys.path.remove(entry)


def _lies_in(module: ModuleType, folder: Path) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return file is not None and Path(os.path.abspath(file)).is_relative_to(folder)
