"""State that the project keeps on a library's module or class, as in `sys.steps += 1`."""

import sys
from collections import defaultdict
from types import ModuleType
from typing import Any

from bridge.runtime.continuing import entries, sources

# These belong to the process and not to the training. The import hooks also reach foreign objects.
_OF_THE_PROCESS = {
    *("argv", "orig_argv", "stdin", "stdout", "stderr"),
    *("path", "path_hooks", "path_importer_cache", "meta_path", "modules", "dont_write_bytecode"),
    *("excepthook", "unraisablehook", "displayhook", "breakpointhook"),
}


def assigned_by_project() -> dict[Any, list[str]]:
    """The names that the source assigns, by the imported module or class that holds them."""
    found = defaultdict(set)
    for name, file in sources.imported_files().items():
        source = sources.read(file)
        for first, *path, attribute in source.assigned_paths:
            holders = [vars(sys.modules[name]).get(first)]
            holders += map(_imported, source.aliases.get(first, ()))
            for holder in (_follow(start, path) for start in holders):
                is_of_process = holder is sys and attribute in _OF_THE_PROCESS
                if _is_namespace(holder) and not (entries.is_project_code(holder) or is_of_process):
                    found[holder].add(attribute)
    return {holder: sorted(names) for holder, names in found.items()}


def _imported(dotted: str) -> Any:
    first, *path = dotted.split(".")
    return _follow(sys.modules.get(first), path)


def _follow(holder: Any, path: list[str]) -> Any:
    for name in path:
        holder = getattr(holder, name, None) if _is_namespace(holder) else None
    return holder


def _is_namespace(value: Any) -> bool:
    return issubclass(type(value), type | ModuleType)
