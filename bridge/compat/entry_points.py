"""Which programs a release installed, and what `python -m` does with a served module."""

import importlib
import re
import sys

from bridge.errors import UsageError
from bridge.releases import Release, within

_PROGRAMS = {
    "catalyst-contrib": ("catalyst.contrib.__main__", "-"),
    "catalyst-data": ("catalyst.data.__main__", "-20.11"),
    "catalyst-dl": ("catalyst.dl.__main__", "-21.12"),
    "catalyst-run": ("catalyst.contrib.scripts.run", "22.2.1-"),
    "catalyst-tune": ("catalyst.contrib.scripts.tune", "22.4-"),
}
_SUBCOMMAND = re.compile(r"(catalyst\.(?:contrib|data|dl))\.scripts\.(\w+)")
# Their modules moved between `contrib` and `data` at other releases than their subcommands did.
_DATA_SCRIPTS = ("tag2label", "split_dataframe", "process_images")


def programs_of(release: Release) -> dict[str, str]:
    """Return the name of each console script, with the module whose `main` it calls."""
    return {name: module for name, (module, spans) in _PROGRAMS.items() if release in within(spans)}


def module_of_program(name: str) -> str | None:
    """Return what `python -m` takes in place of a console script."""
    return _PROGRAMS[name][0].removesuffix(".__main__") if name in _PROGRAMS else None


def is_program(module: str) -> bool:
    return module.endswith(".__main__") or _SUBCOMMAND.fullmatch(module) is not None


def run_as_main(module: str, release: Release) -> None:
    """A module of `scripts` that is no program of its own runs as the subcommand of its name."""
    programs = programs_of(release)
    if not is_program(module):
        problem = f"`{module}` of Catalyst {release.name} is no program"
        raise UsageError(problem, fix=f"its programs are {', '.join(programs)}")
    names = {path: name for name, (path, _) in _PROGRAMS.items()}
    if module not in names and (subcommand := _SUBCOMMAND.fullmatch(module)):
        package, name = subcommand.groups()
        module = f"{package}.__main__"
        if name in _DATA_SCRIPTS:
            module = programs.get("catalyst-data", programs["catalyst-contrib"])
        sys.argv[1:1] = ["run", "--hydra"] if name == "hydra_run" else [name.replace("_", "-")]
    sys.argv[0] = names.get(module, module)
    sys.exit(importlib.import_module(module).main())
