"""Without Landlock nothing can stop compiled code from writing, so the project may run none.

The libraries of numerical work are allowed, since they write through Python's file functions.
"""

import builtins
import errno
import functools
import importlib.util
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from bridge.errors import BridgeError
from bridge.runtime.continuing.sources import is_project_module

TRUST_VARIABLE = "BRIDGE_TRUST_COMPILED_CODE"
_ALLOWED = {
    *("torch", "torchvision", "numpy", "scipy", "sklearn", "skimage", "pandas"),
    *("PIL", "matplotlib", "yaml"),
}
_STANDARD_WRITERS = {"sqlite3", "dbm", "shelve", "ctypes"}
_PROGRAM_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")


def refuse_native_code() -> None:
    """For the rest of this process."""
    sys.addaudithook(_refuse_programs)
    if os.environ.get(TRUST_VARIABLE) == "1":
        return
    usual_import = builtins.__import__

    def checked_import(name: str, globals: Any = None, *more: Any, **options: Any) -> Any:
        level = more[2] if len(more) > 2 else options.get("level", 0)
        has_file = globals and "__file__" in globals
        is_projects = has_file and is_project_module(globals.get("__name__"))
        if is_projects and not level and _may_write(package := name.partition(".")[0]):
            raise BridgeError(
                f"`{package}` has compiled code, and without Linux's Landlock bridge cannot keep "
                "that from changing your files",
                where=globals["__file__"],
                fix=f"if the project only reads with it, set {TRUST_VARIABLE}=1. Otherwise use a "
                "system with Landlock, or set that in a container with read-only mounts",
            )
        return usual_import(name, globals, *more, **options)

    vars(builtins)["__import__"] = checked_import


@functools.cache
def _may_write(package: str) -> bool:
    if package in _ALLOWED or package in sys.stdlib_module_names or package == "__main__":
        return package in _STANDARD_WRITERS
    module = sys.modules.get(package)
    spec = importlib.util.find_spec(package) if module is None else module.__spec__
    if spec is None or "-packages" not in str(spec.origin):
        return False
    folders = spec.submodule_search_locations or ()
    files = [spec.origin, *(file for folder in folders for file in Path(folder).rglob("*.*"))]
    return any(str(file).endswith(tuple(EXTENSION_SUFFIXES)) for file in files)


def _refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _PROGRAM_STARTS:
        problem = "without Linux's Landlock, bridge cannot keep a program from changing files"
        raise PermissionError(errno.EACCES, problem, str(arguments[0]))
