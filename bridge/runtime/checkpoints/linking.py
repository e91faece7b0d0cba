"""Keeping a file's content under another name."""

import os
import shutil
from pathlib import Path


def link_or_copy(file: Path, name: Path) -> None:
    """Make `name` a hard link to `file`, or a copy where the file system has no links."""
    partial = name.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    try:
        os.link(file, partial)
    except OSError:
        shutil.copyfile(file, partial)
    os.replace(partial, name)
    partial.unlink(missing_ok=True)  # a rename onto another name of the same file does nothing
