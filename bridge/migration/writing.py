"""Writing the new project, all or nothing. None of the old one's code runs here."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bridge.base.files import reporting_write_errors
from bridge.migration.code import tidy
from bridge.migration.links import Placement
from bridge.migration.report import NOTES, data_notes
from bridge.notices import notify


@dataclass
class Contents:
    """By their paths in the new project."""

    files: dict[str, bytes]
    generated: list[str]
    data: dict[str, Path]
    """The large files and the folders that the project names."""

    summary: str
    is_free: bool = True
    trainings: str = ""
    """The lines at which a script starts them."""
    has_rewrites: bool = False
    """Classes of the user's have been rewritten, which could also stay behind the adapter."""


def write_project(contents: Contents, placement: Placement, out: Path) -> None:
    files = contents.files | {NOTES: contents.files[NOTES] + os.fsencode(data_notes(placement))}
    with _all_or_nothing(out) as folder:
        for name, content in files.items():
            _with_its_folder(folder / name).write_bytes(content)
        if not tidy(folder, [name for name in contents.generated if name.endswith(".py")]):
            notify(
                "ruff is not installed, so the code is not formatted; the extra `migrate` has it"
            )
        for name in placement.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, original in placement.copies.items():
            shutil.copyfile(original, _with_its_folder(folder / name))
        for name, target in placement.links.items():
            link = _with_its_folder(folder / name)
            link.symlink_to(os.path.relpath(target, link.parent.resolve()))
    if placement.undecided:
        notify(
            f"the old project does not run here, so {', '.join(placement.undecided)} "
            f"is not linked: see {out / NOTES}"
        )


def _with_its_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def _all_or_nothing(out: Path) -> Iterator[Path]:
    existed = out.exists()
    try:
        with reporting_write_errors(out):
            out.mkdir(parents=True, exist_ok=True)
            yield out
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # it was empty
        if existed:
            out.mkdir(exist_ok=True)
        raise
