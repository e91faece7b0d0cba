"""A virtual environment with only what a project's requirements name, made without a download."""

import importlib.metadata
import sysconfig
import venv
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def environment_for(requirements, folder):
    """Links the installed distributions and those that they need into it. Returns its Python."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for library in _needed(requirements.read_text().split()):
        owned = {file.parts[0] for file in library.files} - {"..", "__pycache__"}
        for name in owned:
            _link(packages / name, Path(library.locate_file(name)))
    return folder / "bin/python"


def _link(place, target):
    if not place.exists():  # several may share a namespace, such as `google`
        place.symlink_to(target)


def _needed(lines):
    found, waiting = {}, list(map(Requirement, lines))
    while waiting:
        wanted = waiting.pop()
        library = importlib.metadata.distribution(wanted.name)
        assert wanted.specifier.contains(library.version, prereleases=True), wanted
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in found:
                found[key] = library
                needs = map(Requirement, library.requires or ())
                waiting += (
                    need
                    for need in needs
                    if need.marker is None or need.marker.evaluate({"extra": extra})
                )
    return found.values()
