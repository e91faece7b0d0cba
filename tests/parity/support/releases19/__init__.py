"""One project, spelt as each release from 19.06.3 to 20.02.4 wants it."""

from pathlib import Path


def since(*first):
    """Whether the release that `prepare` noted in the working folder is this one or later."""
    return tuple(map(int, Path("release.txt").read_text().split("."))) >= first
