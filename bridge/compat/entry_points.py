"""Which programs a release installed, and what `python -m` does with a served module."""

import importlib
import re
import sys

from bridge.releases import Release, within

_PROGRAMS = {
    "catalyst-contrib": ("catalyst.contrib.__main__", "-"),
    "catalyst-data": ("catalyst.data.__main__", "-20.11"),
    "catalyst-dl": ("catalyst.dl.__main__", "-21.12"),
    "catalyst-run": ("catalyst.contrib.scripts.run", "22.2.1-"),
    "catalyst-tune": ("catalyst.contrib.scripts.tune", "22.4-"),
}
_SUBCOMMAND = re.compile(r"(catalyst\.(?:contrib|data|dl))\.scripts\.(\w+)")


def programs_of(release: Release) -> dict[str, str]:
    """Return the name of each console script, with the module whose `main` it calls."""
    return {name: module for name, (module, spans) in _PROGRAMS.items() if release in within(spans)}


def is_program(module: str) -> bool:
    return module.endswith(".__main__") or _SUBCOMMAND.fullmatch(module) is not None


def run_as_main(module: str) -> None:
    """A module of `scripts` that is no program of its own runs as its package's subcommand."""
    names = {path: name for name, (path, _) in _PROGRAMS.items()}
    if module not in names and (subcommand := _SUBCOMMAND.fullmatch(module)):
        module = f"{subcommand[1]}.__main__"
        sys.argv.insert(1, subcommand[2].replace("_", "-"))
    sys.argv[0] = names.get(module, module)
    sys.exit(importlib.import_module(module).main())
