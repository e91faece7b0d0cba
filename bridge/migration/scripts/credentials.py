"""The passwords and tokens that a script is given, and that its new files must not repeat."""

import os
from collections.abc import Collection, Iterator, Mapping

from bridge.base.secrets import is_credential, is_number, is_secret_variable
from bridge.migration.draft import Obstacle
from bridge.migration.project import texts_in
from bridge.migration.scripts.running import Run
from bridge.verification.scripts.projects import SUFFIXES

KEEP_OUT = "Keep credentials out of this argument, and migrate again."
_SHORTEST = 6
"""A shorter text would also be found where it is no secret."""


def in_environment() -> set[str]:
    texts = (text for name, text in os.environ.items() if is_secret_variable(name))
    return {text for text in texts if _may_be_one(text)}


def in_calls(run: Run) -> set[str]:
    """Wherever the script has them from, such as a file or a prompt."""
    calls = (*run.made.values(), *(stage.call for stage in run.stages))
    found = texts_in([call.kwargs for call in calls])
    return {
        text for path, text in found if is_credential(str(path[-1]), text) and _may_be_one(text)
    }


def absent_from(files: Mapping[str, bytes], credentials: Collection[str]) -> set[str]:
    """The others are spelled out in the old code, which is copied as it is."""
    code = [content for name, content in files.items() if name.lower().endswith(SUFFIXES)]
    return {text for text in credentials if not any(os.fsencode(text) in one for one in code)}


def leaks(files: Mapping[str, bytes], credentials: Collection[str]) -> Iterator[Obstacle]:
    """`credentials` are absent from the old code."""
    if set(filter(_may_be_one, credentials)) - absent_from(files, credentials):
        yield Obstacle("a credential that would be written into the new code", KEEP_OUT)


def _may_be_one(text: str) -> bool:
    return len(text) >= _SHORTEST and not (is_number(text) or os.path.exists(text))
